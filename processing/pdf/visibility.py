"""Which of a page's glyphs a reader sees, told by drawing the page with them and without."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import raw

from ..page import Box
from .glyphs import Drawn, Glyph, read_glyphs
from .pdfium import is_inked

Pixels = NDArray[np.uint8]
_PIXELS = 2_000_000
_LEAST_CONTRAST = 16  # of 255
_LEAST_SIZE = 1.5  # points; smaller print is a speck
_MOST_LAYERS = 8
_DOUBLED = 0.12  # in ems: how far a shadow or a second strike lies from its letter
_MOST_STRAY_PIXELS = 5  # a minus sign of small print has more


class Sight(NamedTuple):
    """What drawing a page has shown. The pictures are grey, with `scale` pixels to a point."""

    visible: list[Glyph]  # in the order drawn
    hidden: list[Glyph]
    stray: NDArray[np.bool_] | None  # where text is drawn that no visible glyph accounts for
    drawn: Pixels
    bare: Pixels  # the page without its text
    scale: float


def look_at(page: pdfium.PdfPage, objects: list[Drawn]) -> Sight:
    """It leaves the page's text `objects` switched off.

    Objects that overlap are drawn and read apart, in layers. Otherwise hidden text would be
    credited with the ink of the text over it, and PDFium would drop letters that coincide.
    """
    scale = min(math.sqrt(_PIXELS / math.prod(size := page.get_size())), 16_000 / max(size))
    inked = [each for each in objects if is_inked(each.handle)]
    drawn = draw(page, scale)
    switch(objects, on=False)
    bare = draw(page, scale) if objects else drawn
    all_ink = _differs(drawn, bare)
    visible: list[Glyph] = []
    hidden: list[Glyph] = []
    layers = _layers(inked, all_ink.shape, scale)
    for layer in layers:
        switch(layer, on=True)
        ink = all_ink & _differs(draw(page, scale), bare) if layers[1:] else all_ink
        for glyph in read_glyphs(page, layer):
            (visible if _is_seen(glyph, ink, scale) else hidden).append(glyph)
        switch(layer, on=False)
    if unpainted := [each for each in objects if not is_inked(each.handle)]:
        switch(unpainted, on=True)
        hidden += read_glyphs(page, unpainted)
        switch(unpainted, on=False)
    for glyph in visible:
        under(glyph.ink, all_ink, scale, margin=1 + 0.1 * glyph.size)[:] = False
    is_stray = np.count_nonzero(all_ink) > _MOST_STRAY_PIXELS
    for glyphs in visible, hidden:
        glyphs.sort(key=lambda glyph: glyph.order)
    visible, hidden = ([g for g in own if g.size >= _LEAST_SIZE] for own in (visible, hidden))
    return Sight(
        _once(visible) if layers[1:] else visible,
        hidden,
        all_ink if is_stray else None,
        grey(drawn),
        grey(bare),
        scale,
    )


def switch(objects: Iterable[Drawn], on: bool) -> None:
    for each in objects:
        raw.FPDFPageObj_SetIsActive(each.handle, on)


def draw(page: pdfium.PdfPage, scale: float) -> Pixels:
    """Four bytes to a pixel, so that a pixel can be compared as one number."""
    rendering = page.render(scale=scale, draw_annots=False, may_draw_forms=False, prefer_bgrx=True)
    with closing(rendering) as bitmap:
        return np.array(bitmap.to_numpy())


def grey(pixels: Pixels) -> Pixels:
    """The darkest channel, in which coloured ink is as strong as black."""
    return np.minimum(np.minimum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def distance(first: Pixels, second: Pixels) -> Pixels:
    larger: Pixels = np.maximum(first, second)
    larger -= np.minimum(first, second)
    return larger


def under(box: Box, pixels: NDArray[Any], scale: float, margin: float = 0) -> NDArray[Any]:
    """A view of the pixels that a box touches."""
    left, top, right, bottom = box
    rows = slice(max(0, int((top - margin) * scale)), max(0, math.ceil((bottom + margin) * scale)))
    first, last = int((left - margin) * scale), math.ceil((right + margin) * scale)
    return pixels[rows, max(0, first) : max(0, last)]


def _differs(first: Pixels, second: Pixels) -> NDArray[np.bool_]:
    channels = distance(first, second) >= _LEAST_CONTRAST
    return np.asarray(channels.view(np.uint32)[..., 0] != 0)


def _layers(objects: list[Drawn], shape: tuple[int, ...], scale: float) -> list[list[Drawn]]:
    """Groups in which no two objects overlap. What finds no room stays unread, as stray print."""
    taken = np.zeros(shape, np.uint8)  # a bit for each layer
    layers: list[list[Drawn]] = [[] for _ in range(_MOST_LAYERS + 1)]
    for each in objects:
        left, top, right, bottom = each.box
        # Neighbours may touch.
        area = under(each.box, taken, scale, -min(1.5, 0.2 * min(right - left, bottom - top)))
        used = int(np.bitwise_or.reduce(area, axis=None))
        free = ~used & (used + 1)
        area |= free & 0xFF
        layers[free.bit_length() - 1].append(each)
    return [layer for layer in layers[:_MOST_LAYERS] if layer]


def _once(glyphs: list[Glyph]) -> list[Glyph]:
    """Without the copies that make a shadow or a false bold. The most complete one stays."""
    counts = Counter(glyph.order for glyph in glyphs)
    copies = set()
    near: list[Glyph] = []  # the same letter, at about the same distance along its line
    for glyph in sorted(glyphs, key=lambda glyph: (glyph.text, glyph.start)):
        reach = _DOUBLED * glyph.size
        near = [g for g in near[-100:] if g.text == glyph.text and glyph.start - g.start < reach]
        for other in near:
            if abs(other.baseline - glyph.baseline) < reach and other.order != glyph.order:
                copies.add(id(min(other, glyph, key=lambda g: (counts[g.order], -g.order))))
        near.append(glyph)
    return [glyph for glyph in glyphs if id(glyph) not in copies]


def _is_seen(glyph: Glyph, ink: NDArray[np.bool_], scale: float) -> bool:
    """A letter or a digit must show its middle: the sliver that a patch leaves is not enough."""
    area = under(glyph.ink, ink, scale)
    height, width = area.shape
    if min(height, width) < 4:  # it may be drawn a pixel away from its box
        return bool(np.count_nonzero(under(glyph.ink, ink, scale, margin=0.8 / scale)))
    if not (glyph.text.isascii() and glyph.text.isalnum()):
        return bool(np.count_nonzero(area))
    across, down = area[height // 3 : -(height // 3)], area[:, width // 3 : -(width // 3)]
    return bool(np.count_nonzero(across) and np.count_nonzero(down))
