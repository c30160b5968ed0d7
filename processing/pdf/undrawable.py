"""What a PDF holds and PDFium cannot draw."""

import ctypes
import re
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from ..errors import Notice
from .pdfium import is_inked, is_portfolio, load_page, widgets

_LAST_LATIN = 0x24F  # PDFium carries fonts for Latin letters
_XFA_VALUE = re.compile(rb"<xfa:data\b[^>]*>(?:\s*<(?!/xfa:data)[^>]*>)*\s*[^<\s]")
_MOST_FORM_PAGES = 20


def _notice(message: str) -> list[Notice]:
    return [Notice("content_not_shown", message)]


def of_document(document: pdfium.PdfDocument, param: str) -> list[Notice]:
    if is_portfolio():
        return _notice(
            f"`{param}` is a PDF portfolio, and only its cover was read. Send the files in it."
        )
    form = document.get_formtype()
    if form == raw.FORMTYPE_XFA_FULL or (
        form == raw.FORMTYPE_XFA_FOREGROUND and _has_xfa_data(document) and _is_unfilled(document)
    ):
        return _notice(
            f"`{param}` is an XFA form, whose content only Adobe's readers draw, so a placeholder "
            "or a blank form was read. Print it to a new PDF from one of them."
        )
    return []


def _has_xfa_data(document: pdfium.PdfDocument) -> bool:
    packets, length = b"", ctypes.c_ulong()
    for index in range(raw.FPDF_GetXFAPacketCount(document)):
        raw.FPDF_GetXFAPacketContent(document, index, None, 0, length)
        packet = ctypes.create_string_buffer(length.value)
        raw.FPDF_GetXFAPacketContent(document, index, packet, length.value, length)
        packets += packet.raw
    return bool(_XFA_VALUE.search(packets))


def _is_unfilled(document: pdfium.PdfDocument) -> bool:
    """A static XFA form usually repeats its values in ordinary fields, which are drawn."""
    value = (ctypes.c_ushort * 8)()
    for number in range(1, min(len(document), _MOST_FORM_PAGES) + 1):
        with closing(load_page(document, number)) as page:
            values = []
            for widget in widgets(page):
                value[0] = 0
                size = raw.FPDFAnnot_GetFormFieldValue(document.formenv, widget, value, 16)
                values.append(size > 2 and bytes(value)[:size] != "Off\0".encode("utf-16-le"))
            if any(values):
                return False
    return True


def of_page(page: pdfium.PdfPage, number: int, param: str) -> list[Notice]:
    with closing(page.get_textpage()) as text:
        if any(_lacks_glyph(text, index) for index in range(text.count_chars())):
            return _notice(
                f"Page {number} of `{param}` has text in a font that it does not embed and this "
                "machine lacks, so that text was left blank. Save the PDF with its fonts, or "
                "install one for that script, such as Noto Sans CJK."
            )
    return []


def _lacks_glyph(text: pdfium.PdfTextPage, index: int) -> bool:
    code = raw.FPDFText_GetUnicode(text, index)
    if not (_LAST_LATIN < code < 0x110000 and chr(code).isalpha()):
        return False
    if not is_inked(text_object := raw.FPDFText_GetTextObject(text, index)):
        return False
    font, length = raw.FPDFTextObj_GetFont(text_object), ctypes.c_size_t()
    if raw.FPDFFont_GetIsEmbedded(font):
        return False
    raw.FPDFFont_GetFontData(font, None, 0, length)  # a Type 3 font has none, and draws itself
    return bool(length.value) and not raw.FPDFFont_GetGlyphPath(font, code, 12)
