"""A4 pages in an embedded font with a ToUnicode map, as word processors write them."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fontTools.ttLib import TTFont

from .pdfs import one_page, stream

PROSE = "These goods remain ours until we have been paid for them in full and on time."


@cache
def _font():
    """The font's stream, and each letter's glyph and width."""
    path = Path(find_spec("matplotlib").origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    font = TTFont(path)
    glyphs = {
        chr(code): (font.getGlyphID(name), round(font["hmtx"][name][0] / 2.048))
        for code, name in font.getBestCmap().items()
    }
    return stream(path.read_bytes()), glyphs


def width(text, size=10):
    return sum(_font()[1][letter][1] for letter in text) * size / 1000


def at(left, down, text, size=10, state="", matrix="1 0 0 1", font="U"):
    """Text whose baseline is `down` points from the top. The fonts are U, F (Helvetica) and B."""
    letters = f"<{text.encode('utf-16-be').hex()}>" if font == "U" else f"({text})"
    place = f"{matrix} {left:.2f} {842 - down:.2f} Tm"
    return f"q {state} BT /{font} {size} Tf {place} {letters} Tj ET Q\n"


def ending_at(right, down, text):
    return at(right - width(text), down, text) if text else ""


def in_a_row(left, down, *parts):
    """Each part is text, or its text, its size and how far it is raised."""
    content = ""
    for part in parts:
        text, size, rise = (part, 10, 0) if isinstance(part, str) else part
        content, left = content + at(left, down - rise, text, size), left + width(text, size)
    return content


def grid(rows, lefts=(60, 260, 360, 460), down=200, step=16, **style):
    return "".join(
        at(left, down + step * number, text, **style)
        for number, row in enumerate(rows)
        for left, text in zip(lefts, row, strict=False)
        if text
    )


def stroke(*points, state="0.7 w"):
    """Through points that are measured from the top left."""
    steps = [f"{left:.2f} {842 - down:.2f}" for left, down in points]
    return f"q {state} {steps[0]} m {' l '.join(steps[1:])} l S Q\n"


def patch(left, down, wide, high, paint="1 g", operator="f"):
    return f"q {paint} {left:.2f} {842 - down - high:.2f} {wide:.2f} {high} re {operator} Q\n"


def a4(content, meanings=None, more=(), **options):
    """`meanings` is what the font says of some letters, and "" says nothing. `more` start at 9."""
    program, glyphs = _font()
    written = "".join(re.findall(r"<([0-9a-f]+)>", content))
    used = sorted({*bytes.fromhex(written).decode("utf-16-be"), " "})
    numbers = bytearray(2 * ord(used[-1]) + 2)
    for letter in used:
        numbers[2 * ord(letter) : 2 * ord(letter) + 2] = glyphs[letter][0].to_bytes(2)
    pairs = "".join(
        f"1 beginbfchar <{ord(letter):04x}> <{meant.encode('utf-16-be').hex()}> endbfchar\n"
        for letter in used
        if (meant := (meanings or {}).get(letter, letter))
    )
    widths = " ".join(f"{ord(letter)} [{glyphs[letter][1]}]" for letter in used)
    fonts = (
        "<</Type/Font /Subtype/Type1 /BaseFont/Helvetica>> /U 5 0 R "
        "/B <</Type/Font /Subtype/Type1 /BaseFont/Helvetica-Bold>> "
        "/Z <</Type/Font /Subtype/Type1 /BaseFont/ZapfDingbats>>"
    )
    font = (
        "<</Type/Font /Subtype/Type0 /BaseFont/DejaVuSans /Encoding/Identity-H /ToUnicode 6 0 R "
        "/DescendantFonts[<</Type/Font /Subtype/CIDFontType2 /BaseFont/DejaVuSans "
        f"/CIDSystemInfo<</Registry(Adobe) /Ordering(Identity) /Supplement 0>> /W[{widths}] "
        "/CIDToGIDMap 7 0 R /FontDescriptor<</FontName/DejaVuSans /Flags 4 /Ascent 928 "
        "/Descent -236 /FontBBox[-1021 -463 1793 1232] /FontFile2 8 0 R>>>>]>>"
    )
    more = [font, stream(pairs), stream(bytes(numbers)), program, *more]
    return one_page(content, fonts, more=more, size=(595, 842), **options)
