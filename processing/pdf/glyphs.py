"""The glyphs that a PDF page draws, each with its text and its place on the upright page."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from ..page import TICKED, UNKNOWN, UNTICKED, Box
from .pdfium import is_inked

_FINE = 1000  # PDFium maps a page only to whole pixels, so it is given this many to a point
_MOST_SKEW = 4  # degrees, of the hidden text that follows a scan's lines
_LIGATURE = re.compile(r"f[fijlt]{1,2}|[sct]t|t[if]|Th|[^\x00-\u024f\d]{1,8}")
_BOLD = re.compile(r"bold|black|heavy|demi|cmbx|sfbx|-medi", re.IGNORECASE)
_LINE_END_HYPHENS = "\x02\ufffe"  # what PDFium makes of a hyphen that ends a line
# Word processors give these fonts' glyphs their codes plus 0xF000, and no Unicode.
_SYMBOLS = {
    "wingdings": dict.fromkeys("\x6c\x6e\x76\x9f\xa7\xd8", "\u2022")
    | dict.fromkeys("\x6f\x71\x72\xa8", UNTICKED)
    | dict.fromkeys("\x78\xfd\xfe", TICKED)
    | {"\xfb": "\u2717", "\xfc": "\u2713"},
    "symbol": dict(
        zip("\xb7+-=\xa3\xb3\xb0\xb1\xb4\xac\xaem", "•+\u2212=≤≥°±\u00d7←→µ", strict=True)
    ),
}


class Font(NamedTuple):
    name: str  # with its subset's prefix
    is_bold: bool
    is_embedded: bool
    length: int  # of its program, which tells two subsets of one name apart


class Drawn(NamedTuple):
    """A text object or a picture of the page, however deep in its forms."""

    handle: Any
    order: int  # in which the page draws it
    box: Box


@dataclass(slots=True)
class Glyph:
    """One glyph. `start`, `end` and `baseline` are measured along and across its own line."""

    text: str
    ink: Box  # tight, and on the upright page
    start: float
    end: float
    baseline: float
    size: float
    angle: int  # of its line, in degrees clockwise
    font: Font
    order: int  # of its text object
    space: str  # before it: "drawn", "guessed" by PDFium, or ""


def page_matrix(page: pdfium.PdfPage) -> pdfium.PdfMatrix:
    """From the PDF's own space to points from the top left of the upright page."""
    fine = min(_FINE, 2**30 / max(page.get_size()))
    width, height = (round(side * fine) for side in page.get_size())
    to_bitmap = pdfium.PdfPosConv(page, (0, 0, width, height, 0)).to_bitmap
    left, bottom, right, top = page.get_bbox()
    corners = to_bitmap(left, bottom), to_bitmap(right, bottom), to_bitmap(left, top)
    (x, y), across, up = ((a / fine, b / fine) for a, b in corners)
    wide, high = right - left or 1, top - bottom or 1
    scales = (across[0] - x) / wide, (across[1] - y) / wide, (up[0] - x) / high, (up[1] - y) / high
    return pdfium.PdfMatrix().translate(-left, -bottom).multiply(pdfium.PdfMatrix(*scales, x, y))


def drawn_objects(page: pdfium.PdfPage) -> tuple[list[Drawn], list[Drawn]]:
    """The page's text objects, and its pictures."""
    found: dict[int, list[Drawn]] = {raw.FPDF_PAGEOBJ_TEXT: [], raw.FPDF_PAGEOBJ_IMAGE: []}
    edges = [ctypes.c_float() for _ in range(4)]

    def walk(items: Iterator[Any], matrix: pdfium.PdfMatrix) -> None:
        for item in items:
            if (kind := raw.FPDFPageObj_GetType(item)) in found:
                raw.FPDFPageObj_GetBounds(item, *edges)
                box = matrix.on_rect(*(edge.value for edge in edges))
                if math.isfinite(sum(box)):
                    found[kind].append(Drawn(item, len(found[kind]), box))
            elif kind == raw.FPDF_PAGEOBJ_FORM:  # PDFium bounds how deep they nest
                raw.FPDFPageObj_GetMatrix(item, own := raw.FS_MATRIX())
                count = raw.FPDFFormObj_CountObjects(item)
                inner = (raw.FPDFFormObj_GetObject(item, index) for index in range(count))
                walk(inner, pdfium.PdfMatrix.from_raw(own).multiply(matrix))

    count = raw.FPDFPage_CountObjects(page)
    walk((raw.FPDFPage_GetObject(page, index) for index in range(count)), page_matrix(page))
    return found[raw.FPDF_PAGEOBJ_TEXT], found[raw.FPDF_PAGEOBJ_IMAGE]


def drop_stand_ins(objects: list[Drawn]) -> None:
    """Removes `ActualText`, which nobody sees and which PDFium would give in place of the glyphs.

    It stays where it only spells a ligature, or a cluster of a script such as Devanagari.
    """
    text, length = (ctypes.c_ushort * 16)(), ctypes.c_ulong()
    for each in objects:
        for index in range(raw.FPDFPageObj_CountMarks(each.handle)):
            mark = raw.FPDFPageObj_GetMark(each.handle, index)
            if raw.FPDFPageObjMark_GetParamStringValue(mark, b"ActualText", text, 32, length):
                spelt = bytes(text)[: length.value - 2].decode("utf-16-le", "replace")
                if length.value > 32 or not _LIGATURE.fullmatch(spelt):
                    raw.FPDFPageObjMark_RemoveParam(each.handle, mark, b"ActualText")


def read_glyphs(page: pdfium.PdfPage, objects: list[Drawn]) -> list[Glyph]:
    """The glyphs of those text objects, which must be the page's active ones."""
    orders = {_address(each.handle): each.order for each in objects}
    matrix, styles = page_matrix(page), {}
    a, b, c, d, e, f = matrix.get()
    x, y, left, right, bottom, top = (ctypes.c_double() for _ in range(6))
    loose, space = raw.FS_RECTF(), ""
    glyphs: list[Glyph] = []

    def upright(x0: float, y0: float, x1: float, y1: float) -> Box:
        across = a * x0 + c * y0 + e, a * x1 + c * y1 + e
        down = b * x0 + d * y0 + f, b * x1 + d * y1 + f
        return min(across), min(down), max(across), max(down)

    with closing(page.get_textpage()) as text_page:
        text = text_page.raw
        for index in range(text_page.count_chars()):
            letter = chr(min(raw.FPDFText_GetUnicode(text, index), 0x10FFFF))
            is_unmapped = raw.FPDFText_HasUnicodeMapError(text, index) > 0
            if letter.isspace() and (letter == " " or not is_unmapped):
                is_guess = raw.FPDFText_IsGenerated(text, index) and space != "drawn"
                space = "guessed" if is_guess else "drawn"
                continue
            if glyphs and "\udc00" <= letter <= "\udfff":  # the second half of a surrogate pair
                pair = (glyphs[-1].text + letter).encode("utf-16", "surrogatepass")
                glyphs[-1].text = pair.decode("utf-16", "replace")[:1]
                continue
            owner = raw.FPDFText_GetTextObject(text, index)
            if (order := orders.get(_address(owner))) is None:
                continue
            if order not in styles:
                styles[order] = _style(text, index, owner, matrix)
            font, size, angle, cos, sin = styles[order]
            raw.FPDFText_GetCharOrigin(text, index, x, y)
            raw.FPDFText_GetCharBox(text, index, left, right, bottom, top)
            raw.FPDFText_GetLooseCharBox(text, index, loose)
            ink = upright(left.value, bottom.value, right.value, top.value)
            box = upright(loose.left, loose.bottom, loose.right, loose.top)
            across, down = a * x.value + c * y.value + e, b * x.value + d * y.value + f
            start, baseline = across * cos + down * sin, down * cos - across * sin
            end = max(box[0] * cos, box[2] * cos) + max(box[1] * sin, box[3] * sin)
            if angle % 90:  # the upright box of a slanted glyph says little of its width
                end = min(end, start + 0.6 * size)
            if math.isfinite(start + end + baseline + size + sum(ink)):
                letter = _letter(letter, is_unmapped, font)
                glyphs.append(
                    Glyph(letter, ink, start, end, baseline, size, angle, font, order, space)
                )
            space = ""
    for glyph in glyphs:
        if "\ud800" <= glyph.text <= "\udfff":
            glyph.text = UNKNOWN
    _correct_sizes(glyphs)
    return glyphs


def _address(handle: Any) -> int:
    return ctypes.addressof(handle.contents) if handle else 0


def _style(
    text: Any, index: int, owner: Any, to_page: pdfium.PdfMatrix
) -> tuple[Font, float, int, float, float]:
    """A text object's font, size and angle, and that angle's cosine and sine."""
    raw.FPDFText_GetMatrix(text, index, own := raw.FS_MATRIX())
    a, b, c, d, _, _ = pdfium.PdfMatrix.from_raw(own).multiply(to_page).get()
    size = raw.FPDFText_GetFontSize(text, index)
    if size < 0:
        a, b = -a, -b
    degrees = math.degrees(math.atan2(b, a)) if math.isfinite(a + b) else 0
    quarter = 90 * round(degrees / 90)
    is_a_scans = abs(degrees - quarter) < _MOST_SKEW and not is_inked(owner)
    angle = (quarter if is_a_scans else round(degrees)) % 360
    size = abs(size * (a * d - b * c)) / (math.hypot(a, b) or 1)
    handle, name = raw.FPDFTextObj_GetFont(owner), ctypes.create_string_buffer(128)
    raw.FPDFFont_GetBaseFontName(handle, name, len(name))
    spelt = name.value.decode("latin-1")
    is_embedded, length = raw.FPDFFont_GetIsEmbedded(handle) > 0, ctypes.c_size_t()
    raw.FPDFFont_GetFontData(handle, None, 0, length)
    font = Font(spelt, bool(_BOLD.search(spelt)), is_embedded, length.value)
    return font, size, angle, math.cos(math.radians(angle)), math.sin(math.radians(angle))


def _letter(letter: str, is_unmapped: bool, font: Font) -> str:
    if letter in _LINE_END_HYPHENS and not is_unmapped:
        return "-"
    if not is_unmapped and unicodedata.category(letter) not in ("Cc", "Co", "Cn"):
        return letter
    name = re.sub(r"^[a-z]{6}\+|(?:mt|-regular)$", "", font.name.lower())
    return _SYMBOLS.get(name, {}).get(chr(ord(letter) & 0xFF), UNKNOWN)


def _correct_sizes(glyphs: list[Glyph]) -> None:
    """A Type 3 font draws at any scale, whatever size it is set in. Its letters tell which."""
    tallest: dict[Font, float] = {}
    for glyph in glyphs:
        if glyph.size and glyph.text.isalnum() and not glyph.angle % 90:
            left, top, right, bottom = glyph.ink
            height = (right - left if glyph.angle % 180 else bottom - top) / glyph.size
            tallest[glyph.font] = max(height, tallest.get(glyph.font, 0))
    scales = {font: height / 0.75 for font, height in tallest.items() if not 0.3 < height < 1.6}
    for glyph in glyphs if scales else ():
        glyph.size *= scales.get(glyph.font) or 1
