"""Converts any Pillow mode to the RGB that a person sees."""

import io

import numpy as np
from PIL import Image, ImageCms, ImageOps

from ..picture import Size
from .hdr import to_sdr

_SRGB = ImageCms.createProfile("sRGB")
_BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0
_JUDGED_AT = 1024  # pixels on the longer side
_NEAR_WHITE, _NEAR_BLACK = 225, 100
_WIDEST_STROKE = 0.08  # of the longer side


def as_seen(image: Image.Image) -> Image.Image:
    """The picture as 8-bit sRGB, with transparency on white unless that would hide the print."""
    profile, coding = image.info.get("icc_profile"), image.info.get("nclx_profile")
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    alpha = None
    if image.has_transparency_data:
        mode = "LA" if image.mode in ("L", "LA", "La") else "RGBA"
        image = image if image.mode == mode else image.convert(mode)
        image, alpha = image.convert(mode[:-1]), image.getchannel("A")
    image = _to_srgb(image, profile)
    if coding and not profile:
        image = to_sdr(image, coding["transfer_characteristics"], coding["color_primaries"])
    if alpha and alpha.getextrema() != (255, 255):
        image.paste(_ground(image, alpha), mask=ImageOps.invert(alpha))
    return image


def _ground(image: Image.Image, alpha: Image.Image) -> str:
    """The background colour: dark for white print, but not for a white card with print on it."""
    size = Size(*image.size).scaled(min(1, _JUDGED_AT / max(image.size)))
    colours = np.asarray(image.resize(size, Image.Resampling.NEAREST))
    opacity = np.asarray(alpha.resize(size, Image.Resampling.NEAREST))
    drawn = opacity > opacity.max() // 4
    white = drawn & (colours.min(axis=2) >= _NEAR_WHITE)
    inside = np.pad(drawn, 1, constant_values=True)
    inside = inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:]
    outline, area = np.count_nonzero(white & ~inside), np.count_nonzero(white)
    # An area over half its outline is the width of a stroke.
    is_print = outline > max(size) / 8 and 2 * area / outline < _WIDEST_STROKE * max(size)
    if not outline or not (is_print or area == np.count_nonzero(drawn)):
        return "white"
    dark = np.count_nonzero(drawn & (colours.max(axis=2) < _NEAR_BLACK))
    return "grey" if dark > area / 50 else "black"


def _eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep greys down to 8 bits, since Pillow would clip them to white."""
    stored, tags = np.asarray(image), getattr(image, "tag_v2", {})
    levels = np.nan_to_num(stored.astype(np.float32), copy=False, posinf=0, neginf=0)
    black, white = min(0.0, float(levels.min())), float(levels.max())
    if image.mode.startswith("I;16"):
        white = 4095 if tags.get(_BITS_PER_SAMPLE) == (12,) else 65535
    elif black == 0:  # these modes state no range, so take the usual one that fits
        usual = (1, 255, 65535) if image.mode == "F" else (255, 65535)
        white = next((top for top in usual if white <= top * 1.02), white)
    levels -= black
    levels *= 255 / max(white - black, 1e-30)
    grey = np.rint(levels, out=levels).clip(0, 255, out=levels).astype(np.uint8)
    result = Image.fromarray(255 - grey if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else grey)
    if isinstance(clear := image.info.get("transparency"), int):
        result.putalpha(Image.fromarray(stored != clear).convert("L"))
    return result


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if image.mode not in ("RGB", "L", "CMYK", "LAB"):
        image = image.convert("RGB")
    if profile and image.mode != "LAB":
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                image = ImageCms.profileToProfile(image, source, _SRGB, outputMode="RGB") or image
        except (OSError, ImageCms.PyCMSError):
            pass  # viewers ignore a broken profile too
    return image if image.mode == "RGB" else image.convert("RGB")
