"""IBANs and tax IDs: their check digits, by python-stdnum, and the IBANs that a text prints."""

import re
from collections.abc import Iterator
from itertools import pairwise

from stdnum import iban, vatin
from stdnum.br import cnpj
from stdnum.eu.vat import MEMBER_STATES
from stdnum.exceptions import InvalidChecksum, ValidationError
from stdnum.in_ import gstin

_IBAN = re.compile(r"[A-Z]{2}\d\d[A-Z\d]{5,34}")
_IBAN_START = re.compile(r"(?=(?:\b|(?<=IBAN))([A-Z]{2} ?\d\d(?:[ .\t-]?[A-Z\d]){11,30}))")
_SHORTEST_IBAN = 15
# Where these stand, an IBAN is the customer's own.
_DIRECT_DEBIT = re.compile(
    r"direct debit|debited|your (bank )?account|lastschrift|abgebucht|abbuch|einge?zo?gen|mandat"
    r"|ihre[mr]? (konto|iban|bankverbindung)|pr[ée]l[èe]v|votre compte|incasso|afgeschreven"
    r"|uw (rekening|iban)|domicilia|addebit",
    re.IGNORECASE,
)
# Elsewhere an ID has no country's prefix, so two letters at its start say nothing of its kind.
_VAT_PREFIXES = {code.upper() for code in MEMBER_STATES} | {"EL", "GB", "CH", "NO"}
_GSTIN = re.compile(r"\d\d[A-Z]{5}\d{4}[A-Z][A-Z\d]Z[A-Z\d]")
_CNPJ = re.compile(r"\d\d\.\d{3}\.\d{3}/\d{4}-\d\d")


def as_iban(text: str) -> str | None:
    """The text with no spaces, if it has an IBAN's form. Its check digits may still be wrong."""
    compact = iban.compact(text).removeprefix("IBAN").lstrip(":")
    return compact if _IBAN.fullmatch(compact) else None


def is_valid_iban(text: str) -> bool:
    # The national checks need lists of banks, which go out of date.
    return bool(iban.is_valid(text, check_country=False))


def payee_ibans(text: str) -> list[str]:
    """The valid IBANs in a text, in order, but for those from which a direct debit is taken."""
    found = (
        number
        for before, row in pairwise(["", *text.splitlines()])
        for number in _ibans(row)
        if not _DIRECT_DEBIT.search(f"{before} {row}")
    )
    return list(dict.fromkeys(found))


def _ibans(row: str) -> Iterator[str]:
    for match in _IBAN_START.finditer(row):
        run = re.sub(r"\W", "", match[1])  # it may go on into a BIC
        starts = (run[:length] for length in range(_SHORTEST_IBAN, len(run) + 1))
        yield from filter(is_valid_iban, starts)


def has_right_check_digits(tax_id: str) -> bool | None:
    """None for an ID of a kind that we cannot tell, or that has no check digits."""
    number = "".join(tax_id.upper().split())
    if _GSTIN.fullmatch(number):
        validate = gstin.validate
    elif _CNPJ.fullmatch(number):
        validate = cnpj.validate
    elif number[:2] in _VAT_PREFIXES and "/" not in number:
        validate = vatin.validate
    else:
        return None
    try:
        validate(number)
    except InvalidChecksum:
        return False
    except ValidationError:  # such as a customs number, which has a country's prefix too
        return None
    return True
