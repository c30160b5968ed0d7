"""Opens picture files, whose format is told by their content."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count

import pillow_heif
from PIL import (  # noqa: F401  (importing a plugin registers it)
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    UnidentifiedImageError,
    WebPImagePlugin,
)

from ..errors import Notice, RequestError
from ..other_kinds import cure_for, other_kind
from ..pages import MOST_PAGES, Pages
from ..picture import Picture, Size, check_pixels
from . import quirks
from .colour import as_seen

# No other decoder is reachable. Pillow has dozens, and one of them runs Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF")
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.MAX_IMAGE_PIXELS = None  # `check_pixels` applies the limit in our settings
PngImagePlugin.MAX_TEXT_CHUNK = 2**24  # it also limits colour profiles, and a printer's is large


def is_image(data: bytes) -> bool:
    """Whether it has a picture's signature, by Pillow's own tests, which parse nothing."""
    tests = (Image.OPEN[name][1] for name in FORMATS)
    return any(accepts(data[:16]) for accepts in tests if accepts)


@contextmanager
def _opened(data: bytes, param: str) -> Iterator[Image.Image]:
    try:
        yield Image.open(io.BytesIO(quirks.openable(data)), formats=FORMATS)
    except (RequestError, MemoryError):
        raise
    except UnidentifiedImageError:
        if kind := other_kind(data):
            message = f"`{param}` is {kind}, which the service does not read. {cure_for(kind)}"
            raise RequestError("invalid_image", message, param) from None
        message = (
            f"`{param}` is not a picture that the service reads, or its header is damaged. "
            "Send JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP, TIFF or PDF; a clip goes in `video`."
        )
        raise RequestError("invalid_image", message, param) from None
    except Exception:  # the decoders raise a dozen types
        message = f"`{param}` is damaged or cut short. Send the whole file, or save it again."
        raise RequestError("invalid_image", message, param) from None


def open_image(
    data: bytes, param: str, pages: Pages, max_pages: int, max_pixels: int
) -> tuple[list[Picture], list[Notice]]:
    pictures, notices = [], []
    with _opened(data, param) as image:
        if image.format == "TIFF":
            frames = _tiff_pages(image, param)
            numbers = pages.of(len(frames), max_pages, param) if len(frames) > 1 else [1]
        else:
            frames, numbers = [image.tell()], [1]
        for number in numbers:
            image.seek(frame := frames[number - 1])
            check_pixels(size := Size(*image.size), max_pixels, param)
            if (orientation := _orientation(image, data)) >= 5:
                size = Size(size.height, size.width)
            decode = partial(_decode, data, param, frame, orientation)
            detail = _true_proportions(image, size)
            work = _bytes_a_pixel(image) * size.area
            pictures.append(Picture(size, detail, decode, work, number, len(frames)))
        # A phone's JPEG often carries a preview or a gain map as a second frame.
        if image.format not in ("TIFF", "MPO") and getattr(image, "is_animated", False):
            message = f"`{param}` has several frames, and only the first was read."
            notices.append(Notice("first_frame_only", message))
    return pictures, notices


def count_frames(data: bytes, param: str) -> int:
    """How many of the file's frames are pages."""
    with _opened(data, param) as image:
        return len(_tiff_pages(image, param)) if image.format == "TIFF" else 1


def _bytes_a_pixel(image: Image.Image) -> int:
    """The memory that decoding takes, as `benchmarks.largest` finds it."""
    if image.format in ("JPEG", "MPO") and not image.info.get("progressive"):
        return 4
    return 20 if image.format == "WEBP" else 14 if image.mode.startswith(("I", "F")) else 12


def _tiff_pages(image: Image.Image, param: str) -> list[int]:
    frames = []
    with suppress(EOFError):
        for frame in count():
            image.seek(frame)
            if frame == MOST_PAGES:  # each is found by walking past those before it
                message = f"`{param}` has over {MOST_PAGES} pages. Split it."
                raise RequestError("too_large", message, param)
            if not getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
                frames.append(frame)
    return frames or [0]


def _orientation(image: Image.Image, data: bytes) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        if image.format == "PNG" and b"eXIf" not in data:
            tags = Image.Image.getexif(image)  # PNG's own method decodes every pixel to look
        else:
            tags = image.getexif()
        orientation = tags.get(ExifTags.Base.Orientation)
        return int(orientation) if orientation in _TO_UPRIGHT else 1
    except Exception:  # broken metadata does not stop a viewer either
        return 1


def _true_proportions(image: Image.Image, size: Size) -> Size:
    """The size with square pixels. A fax's are twice as tall as they are wide."""
    across, down = map(float, image.info.get("dpi", (0, 0))) if image.format == "TIFF" else (0, 0)
    if not (across > 1 and down > 1 and 1.02 < max(across, down) / min(across, down) < 5):
        return size
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
        across, down = down, across
    return size.scaled(max(1, down / across), max(1, across / down))


def _decode(data: bytes, param: str, frame: int, orientation: int, wanted: Size) -> Image.Image:
    with _opened(data, param) as image:
        image.seek(frame)
        if image.format in ("JPEG", "MPO"):
            image = quirks.load_jpeg(data, Size(*wanted[::-1]) if orientation >= 5 else wanted)
        elif masks := quirks.bit_fields(data):
            image = quirks.load_bit_fields(data, masks, Size(*image.size))
        image.load()
        image = as_seen(image)
    return image.transpose(_TO_UPRIGHT[orientation]) if orientation > 1 else image
