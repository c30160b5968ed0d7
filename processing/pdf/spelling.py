"""Glyphs made into words and lines, by where they stand and not by how the file stores them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from ..page import UNKNOWN, Box, Line, Word, around
from .glyphs import Glyph

ASCENT, DESCENT = 0.9, 0.22  # of a word's box; these and the gaps are in ems
_SPACE, _GUESSED_SPACE, _TRACKING, _LINE_GAP = 0.14, 0.1, 0.6, 1.0
_BULLET_GAP = 2.0
_BAND = 4  # points, of the bands in which lines are looked up
_ACCENTS = dict(
    zip(
        "`\u00b4^\u02c6~\u02dc\u00af\u02c9\u02d8\u02d9\u00a8\u02da\u02dd\u02c7\u00b8\u02db",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c"
        "\u0327\u0328",
        strict=True,
    )
)
_ACCENTS |= {accent: accent for accent in _ACCENTS.values()}
_DOTTED = {"\u0131": "i", "\u0237": "j"}
_RAISED = str.maketrans(
    "0123456789+-\u2212\u2013=()abcdefghijklmnoprstuvwxyz",
    "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ",
)
_LOWERED = str.maketrans("0123456789+-\u2212=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")
RIGHT_TO_LEFT = re.compile(r"(?!\d)[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_ORDINAL = re.compile(r"st|nd|rd|th|er|re|ème")

_Piece = list[Glyph]  # drawn one after another, on one baseline, with no space among them


def spell(glyphs: list[Glyph], is_hidden: bool = False) -> list[tuple[Line, int]]:
    """The lines that the glyphs make, in the order drawn, each with its angle."""
    by_angle: dict[int, list[_Piece]] = defaultdict(list)
    for piece in _pieces(_with_accents(glyphs)):
        by_angle[piece[0].angle].append(piece)
    lines = [line for pieces in by_angle.values() for line in _lines(pieces)]
    lines.sort(key=lambda line: min(piece[0].order for piece in line))
    return [(_line(pieces, is_hidden), pieces[0][0].angle) for pieces in lines]


def _with_accents(glyphs: list[Glyph]) -> list[Glyph]:
    """TeX draws an accent as a glyph of its own, before or after the letter that bears it."""
    used = set()
    for at, accent in enumerate(glyphs):
        if accent.text not in _ACCENTS:
            continue
        axis = accent.angle // 90 % 2
        centre = (accent.ink[axis] + accent.ink[axis + 2]) / 2
        for letter in glyphs[at + 1 : at + 2] + glyphs[max(0, at - 1) : at]:
            slack = 0.1 * letter.size
            is_over = letter.ink[axis] - slack < centre < letter.ink[axis + 2] + slack
            is_level = abs(letter.baseline - accent.baseline) < letter.size / 2
            is_letter = letter.text[0].isalpha() and letter.text not in _ACCENTS
            if is_over and is_level and is_letter:
                bare = _DOTTED.get(letter.text, letter.text)
                letter.text = unicodedata.normalize("NFC", bare + _ACCENTS[accent.text])
                letter.space = accent.space if letter is not glyphs[at - 1] else letter.space
                used.add(at)
                break
    return [glyph for at, glyph in enumerate(glyphs) if at not in used]


def _pieces(glyphs: list[Glyph]) -> Iterator[_Piece]:
    piece: _Piece = []
    for glyph in glyphs:
        if piece and not _follows(piece[-1], glyph):
            yield piece
            piece = []
        piece.append(glyph)
    if piece:
        yield piece


def _follows(before: Glyph, glyph: Glyph) -> bool:
    size = before.size
    if glyph.angle != before.angle or glyph.space == "drawn" or abs(glyph.size - size) > size / 20:
        return False
    if abs(glyph.baseline - before.baseline) > size / 10:
        return False
    gap = max(glyph.start - before.end, before.start - glyph.end) / size
    if glyph.order != before.order:
        return glyph.start >= before.end - 0.3 * size and gap < _SPACE
    return gap < (_GUESSED_SPACE if glyph.space else _TRACKING)


def _start(piece: _Piece) -> float:
    return min(piece[0].start, piece[-1].start)


def _end(piece: _Piece) -> float:
    return max(piece[0].end, piece[-1].end)


def _lines(pieces: list[_Piece]) -> list[list[_Piece]]:
    """From the left, each piece joins the line that ends just before it."""
    lines: list[list[_Piece]] = []
    ending: dict[int, list[list[_Piece]]] = defaultdict(list)  # by the band of their last piece
    for piece in sorted(pieces, key=_start):
        glyph, start = piece[0], _start(piece)
        band, reach = int(glyph.baseline // _BAND), min(16, 1 + int(glyph.size // _BAND))
        near = []
        for own in ending.keys() & range(band - reach, band + reach + 1):
            ending[own] = [line for line in ending[own][-8:] if start < _reach(line)]
            near += [(own, line) for line in ending[own] if _continues(line[-1], piece)]
        if near:
            own, line = min(near, key=lambda pair: abs(pair[1][-1][0].baseline - glyph.baseline))
            ending[own] = [other for other in ending[own] if other is not line]
        else:
            lines.append(line := [])
        line.append(piece)
        ending[band].append(line)
    return lines


def _reach(line: list[_Piece]) -> float:
    """How far along a piece may begin and still join a line. A bullet stands further off."""
    last = line[-1]
    may_be_a_bullet = len(line) == len(last) == 1 and last[0].text == UNKNOWN
    return _end(last) + last[0].size * (_BULLET_GAP if may_be_a_bullet else _LINE_GAP)


def _continues(before: _Piece, piece: _Piece) -> bool:
    small, large = sorted((before[0].size, piece[0].size))
    gap, step = (_start(piece) - _end(before)) / large, abs(piece[0].baseline - before[0].baseline)
    if gap < -0.3 or small < 0.4 * large:
        return False
    if step < 0.2 * small:
        return True
    # A raised or a lowered piece touches its neighbour, unless it is small and short.
    is_mark = small < 0.9 * large and len(min(before, piece, key=lambda own: own[0].size)) <= 3
    return step < 0.62 * large and gap < (0.7 if is_mark else _SPACE)


def _line(pieces: list[_Piece], is_hidden: bool) -> Line:
    words: list[list[Glyph]] = []
    for at, piece in enumerate(pieces):
        before = pieces[at - 1]
        gap = (_start(piece) - _end(before)) / max(piece[0].size, before[0].size)
        is_spaced = gap > _GUESSED_SPACE if piece[0].space else gap > _SPACE
        if not at or is_spaced or (piece[0].space == "drawn" and gap > 0 and not _is_rtl(piece)):
            words.append([])
        words[-1] += piece if is_hidden else _as_script(piece, pieces[max(0, at - 2) : at + 3])
    if _is_bullet(words):
        words[0][0].text = "\u2022"
    if 2 * sum(map(_is_rtl, words)) >= len(words):
        # Numbers and Latin words keep their own order within a line that is read from the right.
        runs = [(is_rtl, list(run)) for is_rtl, run in groupby(words, _is_rtl)]
        words = [word for is_rtl, run in runs[::-1] for word in (run[::-1] if is_rtl else run)]
    return Line(tuple(_word(word, is_hidden) for word in words))


def _is_bullet(words: list[list[Glyph]]) -> bool:
    """Whether a line of text begins with a small, squat glyph that has no Unicode."""
    if len(words) < 2 or [glyph.text for glyph in words[0]] != [UNKNOWN]:
        return False
    (left, top, right, bottom), size = words[0][0].ink, words[1][0].size
    is_squat = all(0.2 < side / size < 0.62 for side in (right - left, bottom - top))
    return is_squat and not words[1][0].text.isdigit()


def _is_rtl(glyphs: list[Glyph]) -> bool:
    """Whether they are of a script that is read from the right."""
    return any(RIGHT_TO_LEFT.match(glyph.text) for glyph in glyphs if not glyph.text.isascii())


def _as_script(piece: _Piece, beside: list[_Piece]) -> _Piece:
    """A raised or a lowered piece in Unicode's own characters, so that 512² is not 5122."""
    own = piece[0]
    main = max((each[0] for each in beside), key=lambda g: (round(g.size, 1), g.baseline))
    rise = (main.baseline - own.baseline) / main.size
    if rise > (0.2 if own.size < 0.9 * main.size else 0.25):
        table = {} if _ORDINAL.fullmatch("".join(glyph.text for glyph in piece)) else _RAISED
    elif rise < -0.08 and own.size < 0.9 * main.size:
        table = _LOWERED
    else:
        return piece
    return [
        replace(glyph, text=glyph.text.translate(table), baseline=main.baseline, size=main.size)
        for glyph in piece
    ]


def _word(glyphs: list[Glyph], is_hidden: bool) -> Word:
    start, end = min(glyph.start for glyph in glyphs), max(glyph.end for glyph in glyphs)
    if is_rtl := _is_rtl(glyphs):
        glyphs = _from_the_right(glyphs)
    main = max(glyphs, key=lambda glyph: glyph.size)
    text, cuts = "", []
    for glyph in glyphs:
        is_ligature = "\ufb00" <= glyph.text <= "\ufb06"
        letters = unicodedata.normalize("NFKC", glyph.text) if is_ligature else glyph.text
        text += letters
        cuts += [round((glyph.start - start) / (end - start or 1), 3)] * len(letters)
    if main.angle % 90:
        box, turn, cuts = around(glyph.ink for glyph in glyphs), 0, []
    else:
        top, bottom = main.baseline - ASCENT * main.size, main.baseline + DESCENT * main.size
        turn = main.angle // 90
        box = _on_the_page((start, top, end, bottom), turn)
    left, top, right, bottom = (round(edge, 2) for edge in box)
    is_bold = 2 * sum(glyph.font.is_bold for glyph in glyphs) > len(glyphs)
    cuts = [] if is_rtl else cuts[1:]
    return Word(
        text, (left, top, right, bottom), tuple(cuts), turn, round(main.size, 2), is_bold, is_hidden
    )


def _from_the_right(glyphs: list[Glyph]) -> list[Glyph]:
    """A word of Hebrew or Arabic in the order of reading. A number in it is read from the left."""
    in_order = sorted(glyphs, key=lambda glyph: round(glyph.start, 1))[::-1]
    runs = groupby(in_order, lambda glyph: glyph.text.isdigit() or glyph.text in ".,")
    return [glyph for is_number, run in runs for glyph in list(run)[:: -1 if is_number else 1]]


def _on_the_page(box: Box, turn: int) -> Box:
    """A box that was measured along and across a line, as it lies on the page."""
    left, top, right, bottom = box
    for _ in range(turn):
        left, top, right, bottom = -bottom, left, -top, right
    return left, top, right, bottom
