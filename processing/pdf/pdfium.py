"""PDFium: one thread at a time, with forms drawn and the environment's fonts found."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from ..errors import RequestError
from ..picture import Size, check_pixels

_FONT_FOLDERS = (
    "/usr/share/fonts",  # the first four are PDFium's own
    "/usr/share/X11/fonts/Type1",
    "/usr/share/X11/fonts/TTF",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "~/.fonts",
    f"{sys.prefix}/fonts",  # conda's
)
# PDFium aborts the process if two threads enter it, even to close different files.
_LOCK = threading.Lock()
_unsupported: set[int] = set()


def find_more_fonts() -> None:
    """It restarts PDFium, so it is for a process of our own that has opened no PDF yet."""
    if sys.platform == "linux":
        folders = [os.fsencode(os.path.expanduser(folder)) for folder in _FONT_FOLDERS]
        config = raw.FPDF_LIBRARY_CONFIG(version=2)
        config.m_pUserFontPaths = ctypes.cast(_kept(*folders), type(config.m_pUserFontPaths))
        raw.FPDF_DestroyLibrary()
        raw.FPDF_InitLibraryWithConfig(config)


@cache
def _kept(*strings: bytes) -> Any:
    """A C array that outlives the call which takes it."""
    return (ctypes.c_char_p * (len(strings) + 1))(*strings, None)


@cache
def _note_unsupported_features() -> None:
    if (handler := pdfium.PdfUnspHandler.SINGLETON) is None:
        (handler := pdfium.PdfUnspHandler()).setup(add_default=False)
    handler.handlers[__name__] = _unsupported.add


@contextmanager
def opened(data: bytes, param: str) -> Iterator[pdfium.PdfDocument]:
    with _LOCK:
        _note_unsupported_features()
        _unsupported.clear()
        try:
            with closing(pdfium.PdfDocument(data)) as document:
                yield document
        except pdfium.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                message = f"`{param}` is a PDF locked with a password. Send an unlocked copy."
            else:
                message = f"`{param}` is a PDF that is damaged, empty or cut short. Save it again."
            raise RequestError("invalid_image", message, param) from None


def is_portfolio() -> bool:
    """Of the document that is open."""
    return raw.FPDF_UNSP_DOC_PORTABLECOLLECTION in _unsupported


def load_page(document: pdfium.PdfDocument, number: int) -> pdfium.PdfPage:
    """With its form's values, even if a split or a merge has dropped the document's /AcroForm."""
    if not document.formenv:  # `init_forms` does nothing for such a document
        config = raw.FPDF_FORMFILLINFO(version=2)
        environment = raw.FPDFDOC_InitFormFillEnvironment(document, config)
        document.formenv = pdfium.PdfFormEnv(environment, config)
    page = document[number - 1]
    for widget in widgets(page):
        # A widget that has lost its field is drawn by nobody, but a stamp needs none.
        if raw.FPDFAnnot_GetFormFieldType(document.formenv, widget) <= raw.FPDF_FORMFIELD_UNKNOWN:
            stamp = ctypes.create_string_buffer("Stamp\0".encode("utf-16-le"))
            raw.FPDFAnnot_SetStringValue(
                widget, b"Subtype", ctypes.cast(stamp, raw.FPDF_WIDESTRING)
            )
    return page


def widgets(page: pdfium.PdfPage) -> Iterator[Any]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET:
                yield annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def objects(page: pdfium.PdfPage, kind: int) -> Iterator[Any]:
    """Those inside forms too. `get_objects` would take twice as long as drawing a plan does."""
    holders = [(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject)]
    while holders:
        holder, count, get = holders.pop()
        for index in range(count(holder)):
            if (found := raw.FPDFPageObj_GetType(item := get(holder, index))) == kind:
                yield item
            elif found == raw.FPDF_PAGEOBJ_FORM:
                holders.append((item, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject))


def check_scans(page: pdfium.PdfPage, max_pixels: int, param: str) -> None:
    width, height = ctypes.c_uint(), ctypes.c_uint()
    for scan in objects(page, raw.FPDF_PAGEOBJ_IMAGE):
        if not raw.FPDFImageObj_GetImagePixelSize(scan, width, height):
            raise pdfium.PdfiumError("a picture with no size")
        check_pixels(Size(width.value, height.value), max_pixels, param)


def is_inked(text_object: Any) -> bool:
    """Not so for the text that OCR lays over a scan."""
    unpainted = raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP
    return bool(text_object) and raw.FPDFTextObj_GetTextRenderMode(text_object) not in unpainted
