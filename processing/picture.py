"""A picture whose size is known from its header, and whose pixels are decoded on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from .errors import RequestError

MAX_RATIO = 200  # Qwen refuses a longer strip, and other families round its short side to nothing


class Size(NamedTuple):
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    def scaled(self, across: float, down: float | None = None) -> "Size":
        down = across if down is None else down
        return Size(max(1, round(self.width * across)), max(1, round(self.height * down)))

    def within_ratio(self) -> "Size":
        shortest = -(-max(self) // MAX_RATIO)
        return Size(max(self.width, shortest), max(self.height, shortest))


@dataclass(frozen=True)
class Picture:
    size: Size  # upright, as sent: pixels, or a PDF page's points
    detail: Size  # the pixels that it has to offer, in its true proportions
    decode: Callable[[Size], Image.Image]  # upright RGB, given the least size that is of use
    decode_bytes: int  # the memory that `decode` may take, beyond its result
    page: int = 1
    page_count: int = 1

    @property
    def canvas(self) -> Size:
        """What a model is offered: the picture, with white added to a strip that is too thin."""
        return self.detail.within_ratio()

    @property
    def coverage(self) -> tuple[float, float]:
        """The share of the canvas's width and height that the picture takes, from the top left."""
        return self.detail.width / self.canvas.width, self.detail.height / self.canvas.height

    def render(self, target: Size) -> Image.Image:
        """The canvas, for a model that will scale it to `target`.

        One near that size is left to the model's own resampling. Others are scaled here, so that a
        waiting request holds memory in step with its tokens.
        """
        wanted = target.scaled(*self.coverage)
        image = self.decode(wanted)
        if image.size == self.canvas and self.canvas.area <= 4 * target.area:
            return image
        image = image.resize(wanted, Image.Resampling.BICUBIC, reducing_gap=3.0)
        if wanted == target:
            return image
        canvas = Image.new("RGB", target, "white")
        canvas.paste(image)
        return canvas


def check_pixels(size: Size, limit: int, param: str) -> None:
    if size.area > limit:
        message = (
            f"`{param}` is {size.width}x{size.height} pixels, and the limit is "
            f"{limit / 1e6:g} megapixels. Scale it down before sending it."
        )
        raise RequestError("too_large", message, param)
