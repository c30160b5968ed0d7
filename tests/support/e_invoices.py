"""One invoice in each syntax of e-invoice, as values, and on a page."""

import io
import re

import pypdfium2 as pdfium

from .pdfs import bill

DATA = {
    "vendor": "Möbel & Söhne GmbH",
    "invoice_number": "R-0042",
    "date": "2024-03-14",
    "due_date": "2024-04-13",
    "currency": "EUR",
    "subtotal": 1000.0,
    "discount": 50.0,
    "shipping": 10.0,
    "tax": 182.4,
    "total": 1142.4,
    "amount_due": 942.4,
    "currency_code": "EUR",
    "customer": "Kunde AG",
    "vendor_address": "Holzweg 1, Hof 2, 80333 München, DE",
    "customer_address": "Ring 5, 1010 Wien, AT",
    "vendor_tax_id": "DE136695976",
    "customer_tax_id": "ATU13585627",
    "purchase_order": "PO-7",
    "iban": "DE89370400440532013000",
    "payment_reference": "RF18 5390",
    "document_type": "invoice",
    "taxes": [{"rate": 19.0, "base": 960.0, "amount": 182.4}],
    "line_items": [
        {"description": "Chairs", "quantity": 4.0, "unit_price": 250.0, "amount": 963.0}
        | {"code": "C-1", "unit": "H87", "discount": 37.0, "tax_rate": 19.0},
        {"description": "Screws", "quantity": 200.0, "unit_price": 0.185, "amount": 37.0}
        | {"code": None, "unit": "C62", "discount": None, "tax_rate": 19.0},
    ],
}


def tags(path, *content, **attributes):
    """Nested elements, such as `a/b`, of which the innermost has the content and attributes."""
    names = path.split("/")
    given = "".join(f' {name}="{value}"' for name, value in attributes.items())
    opening = "".join(f"<a:{name}>" for name in names)[:-1] + given + ">"
    return opening + "\n".join(map(str, content)) + "".join(f"</a:{n}>" for n in reversed(names))


def each(**children):
    return "".join(tags(name, value) for name, value in children.items())


def cii(type_code=380, profile="urn:cen.eu:en16931:2017", lines=2):
    def day(name, digits):
        return tags(f"{name}/DateTimeString", digits, format=102)

    def line(product, price, quantity, amount, more=""):
        return tags(
            "IncludedSupplyChainTradeLineItem",
            tags("SpecifiedTradeProduct", product),
            tags("SpecifiedLineTradeAgreement/NetPriceProductTradePrice", price),
            tags("SpecifiedLineTradeDelivery", quantity),
            tags(
                "SpecifiedLineTradeSettlement",
                tags("ApplicableTradeTax/RateApplicablePercent", 19),
                more,
                tags("SpecifiedTradeSettlementLineMonetarySummation/LineTotalAmount", amount),
            ),
        )

    allowance = tags("ChargeIndicator/Indicator", "false") + each(ActualAmount=37)
    chairs = line(
        each(SellerAssignedID="C-1", Name="Chairs"),
        each(ChargeAmount=250),
        tags("BilledQuantity", 4, unitCode="H87"),
        "963.00",
        tags("SpecifiedTradeAllowanceCharge", allowance),
    )
    screws = line(
        each(Name="Screws"),
        each(ChargeAmount="18.50", BasisQuantity=100),
        tags("BilledQuantity", 200, unitCode="C62"),
        "37.00",
    )
    seller_address = each(
        PostcodeCode=80333, LineOne="Holzweg 1", LineTwo="Hof 2", CityName="München", CountryID="DE"
    )
    buyer_address = each(PostcodeCode=1010, LineOne="Ring 5", CityName="Wien", CountryID="AT")
    agreement = (
        tags(
            "SellerTradeParty",
            each(Name="Möbel &amp;\n   Söhne GmbH", PostalTradeAddress=seller_address),
            tags("SpecifiedTaxRegistration/ID", "201/113/40209", schemeID="FC"),
            tags("SpecifiedTaxRegistration/ID", "DE136695976", schemeID="VA"),
        ),
        tags(
            "BuyerTradeParty",
            each(Name="Kunde AG", PostalTradeAddress=buyer_address),
            tags("SpecifiedTaxRegistration/ID", "ATU13585627", schemeID="VA"),
        ),
        tags("BuyerOrderReferencedDocument/IssuerAssignedID", "PO-7"),
    )
    account = tags("PayeePartyCreditorFinancialAccount/IBANID", "DE89 3704 0044 0532 0130 00")
    settlement = (
        each(PaymentReference="RF18 5390", InvoiceCurrencyCode="EUR"),
        tags("SpecifiedTradeSettlementPaymentMeans", account),
        tags(
            "ApplicableTradeTax",
            each(CalculatedAmount="182.40", BasisAmount=960, RateApplicablePercent=19),
        ),
        tags("SpecifiedTradePaymentTerms", day("DueDateDateTime", 20240413)),
        tags(
            "SpecifiedTradeSettlementHeaderMonetarySummation",
            each(LineTotalAmount=1000, ChargeTotalAmount=10, AllowanceTotalAmount=50),
            tags("TaxTotalAmount", "171.00", currencyID="CHF"),
            tags("TaxTotalAmount", "182.40", currencyID="EUR"),
            each(GrandTotalAmount="1142.40", TotalPrepaidAmount=200, DuePayableAmount="942.40"),
        ),
    )
    return tags(
        "CrossIndustryInvoice",
        tags("ExchangedDocumentContext/GuidelineSpecifiedDocumentContextParameter/ID", profile),
        tags(
            "ExchangedDocument",
            each(ID="R-0042", TypeCode=type_code),
            day("IssueDateTime", 20240314),
        ),
        tags(
            "SupplyChainTradeTransaction",
            *([chairs, screws] * lines)[:lines],
            tags("ApplicableHeaderTradeAgreement", *agreement),
            tags("ApplicableHeaderTradeSettlement", *settlement),
        ),
        **{"xmlns:a": "urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100"},
    )


def zugferd_1():
    xml = re.sub('urn:un:unece[^"]*', "urn:ferd:CrossIndustryDocument:invoice:1p0", cii())
    for new, old in {
        ":CrossIndustryInvoice": ":CrossIndustryDocument",
        ":ExchangedDocumentContext": ":SpecifiedExchangedDocumentContext",
        ":ExchangedDocument>": ":HeaderExchangedDocument>",
        ":SupplyChainTradeTransaction": ":SpecifiedSupplyChainTradeTransaction",
        "ApplicableHeader": "ApplicableSupplyChain",
        "SpecifiedLine": "SpecifiedSupplyChain",
        "HeaderMonetary": "Monetary",
        "LineMonetary": "Monetary",
        "RateApplicable": "Applicable",
        "IssuerAssignedID": "ID",
    }.items():
        xml = xml.replace(new, old)
    return xml


def ubl(root="Invoice"):
    def party(role, name, tax_id, country, **address):
        return tags(
            f"Accounting{role}Party/Party",
            tags("PartyName/Name", "A brand"),
            tags("PostalAddress", each(**address), tags("Country/IdentificationCode", country)),
            tags("PartyTaxScheme", each(CompanyID=tax_id), tags("TaxScheme/ID", "VAT")),
            tags("PartyLegalEntity/RegistrationName", name),
        )

    def line(item, price, count, unit, amount, more=""):
        quantity = "InvoicedQuantity" if root == "Invoice" else "CreditedQuantity"
        return tags(
            f"{root}Line",
            tags(quantity, count, unitCode=unit),
            each(LineExtensionAmount=amount),
            more,
            tags("Item", item, tags("ClassifiedTaxCategory/Percent", 19)),
            tags("Price", price),
        )

    def adjustment(is_charge, amount):
        return tags("AllowanceCharge", each(ChargeIndicator=is_charge, Amount=amount))

    seller = {"StreetName": "Holzweg 1", "AdditionalStreetName": "Hof 2", "CityName": "München"}
    buyer = {"StreetName": "Ring", "BuildingNumber": 5, "CityName": "Wien", "PostalZone": 1010}
    by_rate = each(TaxableAmount=960, TaxAmount=182.4) + tags("TaxCategory/Percent", 19)
    chairs = each(Name="Chairs") + tags("SellersItemIdentification/ID", "C-1")
    return tags(
        root,
        each(ID="R-0042", IssueDate="2024-03-14+01:00", DocumentCurrencyCode="EUR"),
        tags("OrderReference/ID", "PO-7"),
        party(
            "Supplier", "Möbel &amp; Söhne GmbH", "DE136695976", "DE", PostalZone=80333, **seller
        ),
        party("Customer", "Kunde AG", "ATU13585627", "AT", **buyer),
        tags(
            "PaymentMeans",
            each(PaymentDueDate="2024-04-13", PaymentID="RF18 5390"),
            tags("PayeeFinancialAccount/ID", DATA["iban"]),
        ),
        *(adjustment("false", 20), adjustment(0, 30), adjustment("true", 10)),
        tags("TaxTotal/TaxAmount", 171, currencyID="CHF"),
        tags("TaxTotal", tags("TaxAmount", 182.4, currencyID="EUR"), tags("TaxSubtotal", by_rate)),
        tags(
            "LegalMonetaryTotal",
            each(LineExtensionAmount=1000, TaxInclusiveAmount=1142.4),
            each(PrepaidAmount=200, PayableAmount=942.4),
        ),
        line(chairs, each(PriceAmount=250), 4, "H87", 963, adjustment("false", 37)),
        line(each(Name="Screws"), each(PriceAmount=18.5, BaseQuantity=100), 200, "C62", 37),
        **{"xmlns:a": f"urn:oasis:names:specification:ubl:schema:xsd:{root}-2"},
    )


def page(number="R-0042", total="1.142,40 €", iban="DE89 3704 0044 0532 0130 00"):
    """It prints only some of the values, and the address in its own way."""
    return bill(
        "Moebel und Soehne, Holzweg 1, D-80333 Muenchen",
        (f"Rechnung {number}", "14.03.2024"),
        ("Chairs", "4", "250,00", "963,00"),
        ("Screws", "200", "18,50", "37,00"),
        ("Gesamt", "", "", total),
        f"IBAN {iban}",
    )


def attached(pdf, pages=1, **files):
    """The PDF with each file attached under its name, and with its page repeated."""
    document, saved = pdfium.PdfDocument.new(), io.BytesIO()
    document.import_pages(pdfium.PdfDocument(pdf), [0] * pages)
    for name, content in files.items():
        document.new_attachment(name).set_data(
            content.encode() if isinstance(content, str) else content
        )
    document.save(saved)
    return saved.getvalue()
