"""E-invoices: the XML that states an invoice's values, bare or attached to a PDF."""
