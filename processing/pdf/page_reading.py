"""A PDF's page as a `Page`, from its own text, with the reason if that text is not all of it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cache
from itertools import islice
from statistics import median

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from ..layout import lay_out
from ..page import TICKED, UNKNOWN, Block, Box, Line, Page, Word
from ..pages import Pages
from . import undrawable
from .drawings import TICKS, Drawings, Symbol
from .glyphs import Drawn, Glyph, drawn_objects, drop_stand_ins
from .pdfium import check_scans, load_page, opened
from .spelling import DESCENT, RIGHT_TO_LEFT, spell
from .strikes import with_strikes
from .visibility import Sight, distance, draw, grey, look_at, switch, under

MOST_LETTERS = 50_000  # several times a page of the smallest print
TOO_MANY_LETTERS = f"it has over {MOST_LETTERS:,} letters"
_DETAIL_CONTRAST = 24  # of 255, between neighbouring pixels
_SCAN_CONTRAST = 48  # above a blank sheet's grain
_MOST_UNEXPLAINED = 0.3  # of the fine detail; logos and charts have some
_WATERMARK = 2  # times the usual size of print
_PICTURE, _MOST_PICTURES = 72, 50  # the least side of one, in points; and how many a page gives
_SAMPLES_A_FONT = 4
_LARGE_OPERATORS = re.compile("[\u220f\u2211\u221a\u222b-\u2230\u239b-\u23b3]")
_MARGIN = 0.16  # of a page's height, in which a running head is looked for on the next page


def read_page(
    data: bytes, param: str, number: int, max_pixels: int, most_letters: float = MOST_LETTERS
) -> Page:
    """A form's values count. Text that is invisible, covered, clipped or off the page does not."""
    with opened(data, param) as document:
        Pages(((number, number),)).of(len(document), 1, param)
        is_whole = not undrawable.of_document(document, param)
        page = _flattened(document, number)
        check_scans(page, max_pixels, param)
        size = page.get_size()
        with closing(page.get_textpage()) as text:
            if text.count_chars() > most_letters:
                return Page("text_layer", size, flaw=TOO_MANY_LETTERS, has_all_words=False)
        is_whole = is_whole and not undrawable.of_page(page, number, param)
        texts, pictures = drawn_objects(page)
        drop_stand_ins(texts)
        sight = look_at(page, texts)
        # A page that has more print of its own than hidden text is no scan, whatever its pictures.
        is_scan = pictures and len(sight.hidden) > len(sight.visible)
        if is_scan and (layer := _over_print(page, pictures, sight)):
            lines = [line for line, _ in spell(sight.visible)] + layer
            page_of_both = lay_out(lines, size, "text_layer")
            # Hidden words may be looked up, and are never shown.
            return page_of_both._replace(
                blocks=(), margins=(), flaw="it is a scan", has_all_words=False
            )
        read = _from_sight(sight, size, pictures, number, _repeats(document, number))
    return read if is_whole else read._replace(flaw="some of its content cannot be drawn")


def _flattened(document: pdfium.PdfDocument, number: int) -> pdfium.PdfPage:
    """The page with its form fields and annotations made part of it, so that they can be read."""
    page = load_page(document, number)
    if raw.FPDFPage_GetAnnotCount(page):
        box = page.get_bbox()  # flattening would take an inherited box for US Letter
        page.set_mediabox(*box)
        page.set_cropbox(*box)
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        page.close()
        page = document[number - 1]
    return page


def _over_print(page: pdfium.PdfPage, pictures: list[Drawn], sight: Sight) -> list[Line]:
    """The hidden words that a scanner's OCR has laid over the print of a picture."""
    switch(pictures, on=False)
    scan = distance(sight.bare, grey(draw(page, sight.scale)))

    def has_print(word: Word) -> bool:
        patch = under(word.box, scan, sight.scale)
        return bool(patch.size and np.ptp(patch) >= _SCAN_CONTRAST)

    lines = spell(sight.hidden, is_hidden=True)
    kept = (tuple(filter(has_print, line.words)) for line, _ in lines)
    return [Line(words) for words in kept if words]


def _from_sight(
    sight: Sight,
    size: tuple[float, float],
    pictures: list[Drawn],
    number: int,
    is_repeated: Callable[[str], bool],
) -> Page:
    spelt = spell(sight.visible)
    usual = median([glyph.size for glyph in sight.visible] or [0])
    slanted = [line for line, angle in spelt if angle % 90]
    lines, watermarks, is_overprinted = _untangled([ln for ln, a in spelt if not a % 90], usual)
    drawings = Drawings(sight.bare, sight.scale)
    symbols = drawings.symbols(lines, [picture.box for picture in pictures])
    lines = [with_strikes(line, sight.bare, sight.scale) for line in lines]
    lines = _with_symbols([_with_doubts(line, sight, symbols) for line in lines], symbols)
    page = lay_out(lines, size, "text_layer", drawings.rules(), number, is_repeated)
    # "DRAFT" or "PAID" across a page says something, and belongs to no paragraph.
    stamps = {line.text: line for line in slanted + watermarks}
    page = page._replace(
        rows=page.rows + tuple((line,) for line in stamps.values()),
        blocks=(
            *_with_pictures(page, pictures, sight),
            *(Block("paragraph", text, box=line.box) for text, line in stamps.items()),
        ),
    )
    words = [word for line, _ in spelt for word in line.words]
    text = "".join(word.text for word in words)
    losses = {
        "much of its print is not text": not _explains(words, sight),
        "a font does not say which letters it draws": UNKNOWN in text or sight.stray is not None,
        "text is printed over text": is_overprinted,
        "a drawing stands among its words": any(not symbol.text for symbol in symbols),
    }
    flaws = losses | {
        "it has slanted labels": len({line.text for line in slanted}) > 3,
        "it has formulas": bool(_LARGE_OPERATORS.search(text)),
        "it has a script that is read from the right": bool(RIGHT_TO_LEFT.search(text)),
        "it is written in columns of letters": _is_vertical(lines),
    }
    return page._replace(
        flaw=next((flaw for flaw, holds in flaws.items() if holds), page.flaw),
        samples=tuple(_samples(sight.visible, lines)),
        has_all_words=not any(losses.values()),
    )


def _with_pictures(page: Page, pictures: list[Drawn], sight: Sight) -> list[Block]:
    """The page's blocks, and one for each large picture that is no background to them."""
    blocks = list(page.blocks)
    large = (p.box for p in pictures if min(p.box[2] - p.box[0], p.box[3] - p.box[1]) > _PICTURE)
    for box in islice(large, _MOST_PICTURES):
        area = under(box, sight.bare, sight.scale)
        is_free = not any(_shared(block.box or box, box) > 0.5 for block in blocks)
        if is_free and area.size and np.ptp(area) >= _DETAIL_CONTRAST:
            is_after = [b.box and b.box[1] > box[1] and b.box[2] > box[0] for b in blocks]
            blocks.insert([*is_after, True].index(True), Block("picture", box=box))
    return blocks


def _with_doubts(line: Line, sight: Sight, symbols: list[Symbol]) -> Line:
    """The line with `UNKNOWN` added to each word that may have lost a letter or a sign."""
    words = []
    for word in line.words:
        is_doubtful = any(symbol.is_dash and symbol.beside == word for symbol in symbols)
        if sight.stray is not None:
            is_doubtful |= bool(under(word.box, sight.stray, sight.scale, word.size / 3).any())
        words.append(word._replace(text=word.text + UNKNOWN, cuts=()) if is_doubtful else word)
    return Line(tuple(words))


def _with_symbols(lines: list[Line], symbols: list[Symbol]) -> list[Line]:
    """The lines, and the known symbols as more of them. A tick that is typed joins its box."""
    ticks = [word for line in lines for word in line.words if word.text in TICKS]
    added, boxed = [], set()
    for symbol in (symbol for symbol in symbols if symbol.text):
        inside = [tick for tick in ticks if _shared(tick.box, symbol.box) > 0.5]
        added.append(_as_line(symbol._replace(text=TICKED) if inside else symbol))
        boxed.update(inside)
    return _without(lines, boxed) + added


def _without(lines: Iterable[Line], words: set[Word]) -> list[Line]:
    kept = (tuple(word for word in line.words if word not in words) for line in lines)
    return [Line(own) for own in kept if own]


def _as_line(symbol: Symbol) -> Line:
    """A drawn symbol as a word, as high as the word beside it."""
    (left, top, right, bottom), beside = symbol.box, symbol.beside
    if beside.turn % 2:
        box = beside.box[0], top, beside.box[2], bottom
    else:
        box = left, beside.box[1], right, beside.box[3]
    return Line((Word(symbol.text or "", box, (), beside.turn, beside.size),))


def _untangled(lines: list[Line], usual: float) -> tuple[list[Line], list[Line], bool]:
    """The lines that can be read, the watermarks behind them, and whether any words collide.

    Of two words that collide, the one drawn first is left out.
    """
    tiles: dict[tuple[int, int], list[Word]] = defaultdict(list)
    covered: set[Word] = set()
    behind: set[Word] = set()
    blanks: set[Word] = set()  # a form's line, with its answer typed on it
    for word in (word for line in lines for word in line.words):
        near = [*_tiles(word.box)]
        for other in {other for tile in near for other in tiles[tile][-50:]}:
            small, large = sorted((other, word), key=lambda each: each.size)
            shared = _shared(small.box, large.box)
            if shared > 0.3 and large.size > _WATERMARK * max(usual, small.size):
                behind.add(large)
            elif shared > 0.6 and (blank := [w for w in (other, word) if not w.text.strip("_.")]):
                blanks.update(blank)
            elif shared > 0.6 and not any(w.text in ",:;'" for w in (other, word)):
                covered.add(other)
        for tile in near:
            tiles[tile].append(word)
    watermarks = [line for line in lines if not behind.isdisjoint(line.words)]
    rest = (line for line in lines if behind.isdisjoint(line.words))
    return _without(rest, covered | blanks), watermarks, bool(covered)


def _tiles(box: Box) -> Iterator[tuple[int, int]]:
    left, top, right, bottom = (int(edge // 24) for edge in box)
    for across in range(left, right + 1)[:40]:
        for down in range(top, bottom + 1)[:40]:
            yield across, down


def _shared(one: Box, other: Box) -> float:
    """How much of the smaller box lies in the larger."""
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    if width <= 0 or height <= 0:
        return 0
    return width * height / min((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other))


def _is_vertical(lines: list[Line]) -> bool:
    letters = sum(len(line.text) == 1 and line.text.isalpha() for line in lines)
    return letters > 10 and 2 * letters > sum(len(line.text) for line in lines)


def _explains(words: list[Word], sight: Sight) -> bool:
    """Whether the words cover the page's fine detail. Rules and fills have edges one way only."""
    drawn = sight.drawn
    if not words:
        return bool(np.ptp(drawn) < _DETAIL_CONTRAST)
    detail = distance(drawn[:-1, 1:], drawn[:-1, :-1]) >= _DETAIL_CONTRAST
    detail &= distance(drawn[1:, :-1], drawn[:-1, :-1]) >= _DETAIL_CONTRAST
    total = np.count_nonzero(detail)
    for word in words:
        under(word.box, detail, sight.scale, margin=1)[:] = False
    return bool(np.count_nonzero(detail) <= _MOST_UNEXPLAINED * total)


def _samples(glyphs: list[Glyph], lines: list[Line]) -> Iterator[tuple[str, Word]]:
    """A few words of each embedded font, on which OCR can tell whether it names its letters truly.

    Each adds as many letters as it can to those before it, and digits count most.
    """
    fonts = {
        (round(glyph.start), round(glyph.baseline)): f"{glyph.font.name} {glyph.font.length}"
        for glyph in glyphs
        if glyph.font.is_embedded and not glyph.angle
    }
    by_font: dict[str, list[Word]] = defaultdict(list)
    for word in (word for line in lines for word in line.words):
        place = round(word.box[0]), round(word.box[3] - DESCENT * word.size)
        if place in fonts and len(word.text) >= 3 and word.size >= 5 and word.text.isascii():
            by_font[fonts[place]].append(word)
    for font, words in by_font.items():
        seen: set[str] = set()
        for _ in range(min(_SAMPLES_A_FONT, len(words))):
            best = max(words, key=lambda w: sum(1 + 2 * c.isdigit() for c in set(w.text) - seen))
            words.remove(best)
            seen |= set(best.text)
            yield font, best


def _repeats(document: pdfium.PdfDocument, number: int) -> Callable[[str], bool]:
    """A test of whether a text, but for its digits, is at the top or the foot of a page nearby."""

    @cache
    def margins(other: int) -> str:
        with closing(document[other - 1]) as page, closing(page.get_textpage()) as text:
            left, bottom, right, top = page.get_bbox()
            depth = _MARGIN * (top - bottom)
            head = text.get_text_bounded(left, top - depth, right, top)
            return _letters(head + text.get_text_bounded(left, bottom, right, bottom + depth))

    def is_repeated(text: str) -> bool:
        nearby = (n for n in (number - 1, number + 1, number - 2) if 0 < n <= len(document))
        letters = _letters(text)
        with suppress(pdfium.PdfiumError):  # another page's damage is not this one's
            return len(letters) > 3 and any(letters in margins(other) for other in nearby)
        return False

    return is_repeated


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))
