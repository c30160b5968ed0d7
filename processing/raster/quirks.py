"""Repairs for flawed pictures that viewers show, but that Pillow alone would refuse."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from ..picture import Size

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_ORIENTING_TEXT = (b"exif\0", b"Raw profile type exif\0", b"XML:com.adobe.xmp\0")
_MOST_TEXT = 2**20
_JPEG_END = b"\xff\xd9"
# Bits for the decoder to take if it still wants any, whichever restart marker it awaits.
_JPEG_FILLER = b"".join(b"\xa5\x5a\x33" * 64 + bytes([0xFF, 0xD0 + n % 8]) for n in range(16))
_BMP_COMPRESSION, _BMP_MASKS = 30, 54  # offsets
_BIT_FIELDS, _ALPHA_BIT_FIELDS = 3, 6


def openable(data: bytes) -> bytes:
    """The file without what would stop Pillow from reading its header."""
    if data.startswith(_PNG):
        return _without_needless_chunks(data)
    if bit_fields(data):
        return data[:_BMP_COMPRESSION] + bytes(4) + data[_BMP_COMPRESSION + 4 :]
    return data


def _without_needless_chunks(png: bytes) -> bytes:
    """A PNG without its text, which may be huge, or ancillary chunks with a wrong checksum."""
    view, kept, start, at = memoryview(png), [], 0, len(_PNG)
    while at + 12 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        end = at + 12 + length
        if kind == b"IEND" or end > len(png):
            break
        if kind[:1].islower() and (
            (kind in _PNG_TEXT and not _may_orient(view[at + 8 : end - 4]))
            or zlib.crc32(view[at + 4 : end - 4]) != int.from_bytes(view[end - 4 : end])
        ):
            kept.append(view[start:at])
            start = end
        at = end
    return b"".join([*kept, view[start:]]) if kept else png


def _may_orient(text: memoryview) -> bool:
    """Whether a chunk may hold an orientation, and inflates to no more than is plausible."""
    if len(text) > _MOST_TEXT or not (chunk := bytes(text)).startswith(_ORIENTING_TEXT):
        return False
    try:
        inflated = zlib.decompressobj().decompress(chunk[chunk.find(b"\0x") + 1 :], _MOST_TEXT)
    except zlib.error:  # it is not compressed
        return True
    return len(inflated) < _MOST_TEXT


def load_jpeg(data: bytes, wanted: Size) -> Image.Image:
    """Decode a JPEG. With no end marker, it is whole if what might follow changes no pixel."""

    def load(file: bytes) -> Image.Image:
        image = Image.open(io.BytesIO(file), formats=["JPEG"])
        # It decodes straight to a half, a quarter or an eighth.
        image.draft(None, (2 * wanted.width, 2 * wanted.height))
        image.load()
        return image

    try:
        return load(data)
    except OSError:
        data = data.removesuffix(b"\xff")
        with_filler = zlib.crc32(load(data + _JPEG_FILLER + _JPEG_END).tobytes())
        if zlib.crc32((image := load(data + _JPEG_END)).tobytes()) != with_filler:
            raise
        return image


def bit_fields(data: bytes) -> tuple[int, ...]:
    """A BMP's masks for red, green, blue and perhaps alpha. Pillow knows only a few sets."""
    if not data.startswith(b"BM") or len(data) < _BMP_MASKS + 16:
        return ()
    header, bits, compression = struct.unpack_from("<I10xHI", data, 14)
    if header < 40 or bits not in (16, 32) or compression not in (_BIT_FIELDS, _ALPHA_BIT_FIELDS):
        return ()
    count = 4 if header >= 56 or compression == _ALPHA_BIT_FIELDS else 3
    masks = struct.unpack_from(f"<{count}I", data, _BMP_MASKS)
    return masks if any(masks) else ()


def load_bit_fields(bmp: bytes, masks: tuple[int, ...], size: Size) -> Image.Image:
    start, height, bits = struct.unpack_from("<I8xi2xH", bmp, 10)
    row = (size.width * bits + 31) // 32 * 4
    pixels = np.ndarray(size[::-1], f"<u{bits // 8}", bmp, start, (row, bits // 8))
    bands = []
    for mask in masks:
        levels = (pixels[:: -1 if height > 0 else 1] & mask) * np.float32(255 / max(mask, 1))
        bands.append(Image.fromarray(np.rint(levels).astype(np.uint8)))
    if len(bands) == 4 and bands[3].getbbox():  # many programs declare alpha and leave it at zero
        return Image.merge("RGBA", bands)
    return Image.merge("RGB", bands[:3])
