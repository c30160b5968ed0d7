"""Where CII and UBL, the two syntaxes of EN 16931, keep each of an invoice's terms.

A term is an XPath over local names, or several, of which the first that finds any text is taken.
`$currency` is the invoice's currency.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias


class Each(NamedTuple):
    """A list, with the `terms` of each element at `path`."""

    path: str
    terms: "Terms"


Terms: TypeAlias = Mapping[str, "str | list[str] | Each"]


def _cii_party(path: str) -> Each:
    registration = "SpecifiedTaxRegistration/ID"
    return Each(
        path,
        {
            "name": ["Name", "SpecifiedLegalOrganization/TradingBusinessName"],
            "tax_id": [f"{registration}[@schemeID='VA']", registration],
            "street": "PostalTradeAddress/LineOne",
            "street_2": "PostalTradeAddress/LineTwo",
            "street_3": "PostalTradeAddress/LineThree",
            "postcode": "PostalTradeAddress/PostcodeCode",
            "city": "PostalTradeAddress/CityName",
            "region": "PostalTradeAddress/CountrySubDivisionName",
            "country": "PostalTradeAddress/CountryID",
        },
    )


def _cii_adjustments(holder: str) -> Each:
    terms = {"is_charge": "ChargeIndicator", "amount": "ActualAmount"}
    return Each(f"{holder}/SpecifiedTradeAllowanceCharge", terms)


_AGREEMENT = "SupplyChainTradeTransaction/TradeAgreement"
_SETTLEMENT = "SupplyChainTradeTransaction/TradeSettlement"
_SUMS = f"{_SETTLEMENT}/MonetarySummation"
_PAYMENT_TERMS = f"{_SETTLEMENT}/SpecifiedTradePaymentTerms"

CII: Terms = {
    "currency": f"{_SETTLEMENT}/InvoiceCurrencyCode",
    "profile": "ExchangedDocumentContext/GuidelineSpecifiedDocumentContextParameter/ID",
    "type_code": "ExchangedDocument/TypeCode",
    "number": "ExchangedDocument/ID",
    "date": "ExchangedDocument/IssueDateTime",
    "due_date": [
        f"{_PAYMENT_TERMS}[not(ApplicableTradePaymentDiscountTerms)]/DueDateDateTime",
        f"{_PAYMENT_TERMS}/DueDateDateTime",
    ],
    "seller": _cii_party(f"{_AGREEMENT}/SellerTradeParty"),
    "buyer": _cii_party(f"{_AGREEMENT}/BuyerTradeParty"),
    "order": [
        f"{_AGREEMENT}/BuyerOrderReferencedDocument/IssuerAssignedID",
        f"{_AGREEMENT}/BuyerOrderReferencedDocument/ID",
    ],
    "account": f"{_SETTLEMENT}/SpecifiedTradeSettlementPaymentMeans"
    "/PayeePartyCreditorFinancialAccount/IBANID",
    "payment_reference": f"{_SETTLEMENT}/PaymentReference",
    "subtotal": [f"{_SUMS}/LineTotalAmount", f"{_SUMS}/TaxBasisTotalAmount"],
    "allowances": f"{_SUMS}/AllowanceTotalAmount",
    "charges": f"{_SUMS}/ChargeTotalAmount",
    "adjustments": _cii_adjustments(_SETTLEMENT),
    "tax": [f"{_SUMS}/TaxTotalAmount[@currencyID=$currency]", f"{_SUMS}/TaxTotalAmount"],
    "total": f"{_SUMS}/GrandTotalAmount",
    "prepaid": f"{_SUMS}/TotalPrepaidAmount",
    "rounding": f"{_SUMS}/RoundingAmount",
    "amount_due": f"{_SUMS}/DuePayableAmount",
    "taxes": Each(
        f"{_SETTLEMENT}/ApplicableTradeTax",
        {"rate": "RateApplicablePercent", "base": "BasisAmount", "amount": "CalculatedAmount"},
    ),
    "lines": Each(
        # A group's heading repeats the sum of its lines, and a line of information is not billed.
        "SupplyChainTradeTransaction/IncludedSupplyChainTradeLineItem[not("
        "AssociatedDocumentLineDocument/LineStatusReasonCode[.='GROUP' or .='INFORMATION'])]",
        {
            "name": ["SpecifiedTradeProduct/Name", "SpecifiedTradeProduct/Description"],
            "code": ["SpecifiedTradeProduct/SellerAssignedID", "SpecifiedTradeProduct/GlobalID"],
            "quantity": "TradeDelivery/BilledQuantity",
            "unit": "TradeDelivery/BilledQuantity/@unitCode",
            "price": [
                "TradeAgreement/NetPriceProductTradePrice/ChargeAmount",
                "TradeAgreement/GrossPriceProductTradePrice/ChargeAmount",
            ],
            "priced_quantity": [
                "TradeAgreement/NetPriceProductTradePrice/BasisQuantity",
                "TradeAgreement/GrossPriceProductTradePrice/BasisQuantity",
            ],
            "adjustments": _cii_adjustments("TradeSettlement"),
            "tax_rate": "TradeSettlement/ApplicableTradeTax/RateApplicablePercent",
            "amount": "TradeSettlement/MonetarySummation/LineTotalAmount",
        },
    ),
}

# ZUGFeRD 1 is an older CII. Elements that differ from today's only in name get one name for both.
SYNONYMS = {
    "SpecifiedExchangedDocumentContext": "ExchangedDocumentContext",
    "HeaderExchangedDocument": "ExchangedDocument",
    "SpecifiedSupplyChainTradeTransaction": "SupplyChainTradeTransaction",
    "ApplicablePercent": "RateApplicablePercent",
    **{
        f"SpecifiedTradeSettlement{level}MonetarySummation": "MonetarySummation"
        for level in ("", "Header", "Line")
    },
    **{
        prefix + name: name
        for name in ("TradeAgreement", "TradeDelivery", "TradeSettlement")
        for prefix in (
            "ApplicableSupplyChain",
            "SpecifiedSupplyChain",
            "ApplicableHeader",
            "SpecifiedLine",
        )
    },
}


def _ubl_party(path: str) -> Each:
    return Each(
        f"{path}/Party",
        {
            "name": ["PartyLegalEntity/RegistrationName", "PartyName/Name"],
            "tax_id": ["PartyTaxScheme[TaxScheme/ID='VAT']/CompanyID", "PartyTaxScheme/CompanyID"],
            "street": "PostalAddress/StreetName",
            "building": "PostalAddress/BuildingNumber",
            "street_2": "PostalAddress/AdditionalStreetName",
            "street_3": "PostalAddress/AddressLine/Line",
            "postcode": "PostalAddress/PostalZone",
            "city": "PostalAddress/CityName",
            "region": "PostalAddress/CountrySubentity",
            "country": "PostalAddress/Country/IdentificationCode",
        },
    )


def _ubl(line: str, quantity: str) -> Terms:
    adjustments = Each("AllowanceCharge", {"is_charge": "ChargeIndicator", "amount": "Amount"})
    sums = "LegalMonetaryTotal"
    return {
        "currency": ["DocumentCurrencyCode", f"{sums}/PayableAmount/@currencyID"],
        "profile": "CustomizationID",
        "type_code": ["InvoiceTypeCode", "CreditNoteTypeCode"],
        "number": "ID",
        "date": "IssueDate",
        "due_date": ["DueDate", "PaymentMeans/PaymentDueDate", "PaymentTerms/PaymentDueDate"],
        "seller": _ubl_party("AccountingSupplierParty"),
        "buyer": _ubl_party("AccountingCustomerParty"),
        "order": "OrderReference/ID[.!='NA']",  # Peppol's filler, where there was no order
        "account": "PaymentMeans/PayeeFinancialAccount/ID",
        "payment_reference": "PaymentMeans/PaymentID",
        "subtotal": [f"{sums}/LineExtensionAmount", f"{sums}/TaxExclusiveAmount"],
        "allowances": f"{sums}/AllowanceTotalAmount",
        "charges": f"{sums}/ChargeTotalAmount",
        "adjustments": adjustments,
        "tax": ["TaxTotal/TaxAmount[@currencyID=$currency]", "TaxTotal/TaxAmount"],
        "total": [f"{sums}/TaxInclusiveAmount", f"{sums}/PayableAmount"],
        "prepaid": f"{sums}/PrepaidAmount",
        "rounding": f"{sums}/PayableRoundingAmount",
        "amount_due": f"{sums}/PayableAmount",
        "taxes": Each(
            "TaxTotal[not(TaxAmount/@currencyID!=$currency)]/TaxSubtotal",
            {
                "rate": ["TaxCategory/Percent", "Percent"],
                "base": "TaxableAmount",
                "amount": "TaxAmount",
            },
        ),
        "lines": Each(
            line,
            {
                "name": ["Item/Name", "Item/Description"],
                "code": ["Item/SellersItemIdentification/ID", "Item/StandardItemIdentification/ID"],
                "quantity": quantity,
                "unit": f"{quantity}/@unitCode",
                "price": "Price/PriceAmount",
                "priced_quantity": "Price/BaseQuantity",
                "adjustments": adjustments,
                "tax_rate": "Item/ClassifiedTaxCategory/Percent",
                "amount": "LineExtensionAmount",
            },
        ),
    }


# By the local name of the root element, and the start of its namespace.
SYNTAXES: dict[tuple[str, str], Terms] = {
    ("CrossIndustryInvoice", "urn:un:unece:uncefact:"): CII,
    ("CrossIndustryDocument", "urn:ferd:"): CII,
    ("Invoice", "urn:un:unece:uncefact:"): CII,  # ZUGFeRD's release candidate
    ("Invoice", "urn:oasis:names:specification:ubl:"): _ubl("InvoiceLine", "InvoicedQuantity"),
    ("CreditNote", "urn:oasis:names:specification:ubl:"): _ubl(
        "CreditNoteLine", "CreditedQuantity"
    ),
}
