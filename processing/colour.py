"""Any Pillow mode to the RGB that a person sees."""

import io

import numpy as np
from PIL import Image, ImageCms

_SRGB = ImageCms.createProfile("sRGB")
_BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0


def as_seen(image: Image.Image) -> Image.Image:
    """sRGB at eight bits, with transparency on white."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    if not image.has_transparency_data:
        return _to_srgb(image, profile)
    clear = image.convert("LA" if image.mode in ("L", "LA", "La") else "RGBA")
    flat = Image.new("RGB", image.size, "white")
    flat.paste(_to_srgb(clear.convert(clear.mode[:-1]), profile), mask=clear.getchannel("A"))
    return flat


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip deep greys to white."""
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
