"""Finding an e-invoice's XML in a file, and reading its terms as text.

The parser loads no DTD, resolves no entity and fetches nothing.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import pypdfium2 as pdfium
from lxml import etree

from ..errors import RequestError
from ..files import is_xml
from ..pdf.pdfium import opened
from .syntaxes import SYNONYMS, SYNTAXES, Each, Terms

MOST_BYTES = 10_000_000  # libxml2's own limit for one text, such as an embedded file
MOST_NODES = 600_000  # tags and attributes, which bound the tree's memory
MOST_ITEMS = 5_000  # of a list, such as the lines
MOST_ATTACHMENTS = 100
_LONGEST_TERM = 1_000  # characters
_HEAD_BYTES = 2**16  # the root element begins within them
_STANDARD_NAME = re.compile(r"(factur-x|zugferd-invoice|xrechnung)\.xml", re.I)
_SPACE_FIRST = re.compile(rb"(\xef\xbb\xbf)?\s+(?=<\?xml)")  # as a paste into an editor leaves it
_ENVELOPE = "StandardBusinessDocument"  # Peppol's

Stated = dict[str, Any]  # by the names in `syntaxes`: a text, None, or a list of more of these


def read_e_invoice(data: bytes, param: str) -> Stated | None:
    """The terms of a bare e-invoice, or of the one attached to a PDF. None if a PDF has none.

    Raises a RequestError for an e-invoice that cannot be used, and for any other bare XML.
    """
    if is_xml(data):
        if stated := _read(data, f"`{param}`", param, is_expected=True):
            return stated
        message = f"`{param}` is XML, but not an e-invoice in CII or UBL."
        raise RequestError("invalid_image", message, param)
    found, faults = [], []
    for name, xml in _attachments(data, param):
        is_expected = bool(_STANDARD_NAME.fullmatch(name))
        try:
            if stated := _read(xml, f"The e-invoice attached to `{param}`", param, is_expected):
                found.append(stated)
        except RequestError as error:
            faults.append(error)
    if faults and not found:
        raise faults[0]
    if len({stated["number"] for stated in found}) > 1:  # one may come in both syntaxes
        message = f"`{param}` has the XML of several invoices attached."
        raise RequestError("invalid_image", message, param)
    return max(found, key=lambda stated: len(stated["lines"]), default=None)


def _attachments(pdf: bytes, param: str) -> Iterator[tuple[str, bytes]]:
    with opened(pdf, param) as document:
        if (count := document.count_attachments()) > MOST_ATTACHMENTS:
            message = f"`{param}` has over {MOST_ATTACHMENTS} attachments."
            raise RequestError("too_large", message, param)
        for index in range(count):
            attachment = document.get_attachment(index)
            try:
                content = bytes(attachment.get_data())
            except pdfium.PdfiumError:  # it is empty, or only a link
                content = b""
            yield attachment.get_name(), content


def _read(xml: bytes, subject: str, param: str, is_expected: bool) -> Stated | None:
    """The terms, or None for a file of another kind. `subject` is what messages call the XML.

    A file that is damaged past recognition is a fault only where an invoice `is_expected`.
    """
    if space := _SPACE_FIRST.match(xml):
        xml = xml[space.end() :]
    try:
        head = _parse(xml[:_HEAD_BYTES], recover=True)
    except etree.XMLSyntaxError:
        head = None
    if not (is_expected if head is None else _invoice_in(head)):
        return None
    try:
        return _terms_of(xml)
    except etree.XMLSyntaxError as error:
        message = f"{subject} is XML that is damaged or cut short, at line {error.lineno}."
        raise RequestError("invalid_image", message, param) from None
    except RequestError as error:
        raise RequestError(error.code, f"{subject} {error.message}.", param) from None


def _parse(xml: bytes, recover: bool = False) -> etree._Element | None:
    parser = etree.XMLParser(
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        recover=recover,
    )
    return etree.fromstring(xml, parser)


def _local_name(element: etree._Element) -> str:
    return str(element.tag).rpartition("}")[2]


def _invoice_in(root: etree._Element | None) -> tuple[etree._Element, Terms] | None:
    """The invoice's own element, and its syntax."""
    if root is None:
        return None
    for element in root if _local_name(root) == _ENVELOPE else [root]:
        for (name, namespace), terms in SYNTAXES.items():
            if _local_name(element) == name and element.tag.startswith("{" + namespace):
                return element, terms
    return None


def _terms_of(xml: bytes) -> Stated | None:
    """The message of an error that it raises lacks its subject."""
    if len(xml) > MOST_BYTES:
        raise RequestError("too_large", f"is over {MOST_BYTES // 10**6} MB of XML")
    if xml.count(b"<") + xml.count(b'="') + xml.count(b"='") > MOST_NODES:
        raise RequestError("too_large", f"has over {MOST_NODES:,} tags and attributes")
    if not (found := _invoice_in(_parse(xml))):
        return None
    invoice, terms = found
    if invoice.getroottree().docinfo.internalDTD is not None:
        raise RequestError("invalid_image", "has a DOCTYPE, which no e-invoice may have")
    for element in invoice.iter():
        name = _local_name(element)
        element.tag = SYNONYMS.get(name, name)
    currency = _term(invoice, terms["currency"], "") or ""
    stated = {name: _term(invoice, term, currency) for name, term in terms.items()}
    if not stated["total"]:
        raise RequestError("invalid_image", "states no total")
    return stated | {"root": invoice.tag}


def _term(holder: etree._Element, term: str | list[str] | Each, currency: str) -> Any:
    if isinstance(term, Each):
        if len(items := _compiled(term.path)(holder, currency=currency)) > MOST_ITEMS:
            raise RequestError("too_large", f"has over {MOST_ITEMS:,} lines or other items")
        return [
            {name: _term(item, inner, currency) for name, inner in term.terms.items()}
            for item in items
        ]
    for path in [term] if isinstance(term, str) else term:
        first_with_text = _compiled(f"normalize-space(({path})[normalize-space()])")
        if text := first_with_text(holder, currency=currency):
            return text[:_LONGEST_TERM]
    return None


@cache
def _compiled(path: str) -> Any:
    return etree.XPath(path, smart_strings=False)
