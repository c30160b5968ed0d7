"""PDFs, through PDFium: their pages as pictures, and their text."""
