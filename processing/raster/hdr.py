"""Converts HDR to sRGB, with the reference white of ITU-R BT.2408 shown as white."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

# Code points of ITU-T H.273, which FFmpeg and libheif share.
_PQ, _HLG = 16, 18
_BT709, _DISPLAY_P3 = 1, 12
_BT2020_TO_SRGB = [
    [1.6605, -0.5876, -0.0728],
    [-0.1246, 1.1329, -0.0083],
    [-0.0182, -0.1006, 1.1187],
]
_P3_TO_SRGB = [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]
_WHITE_NITS, _HLG_WHITE = 203, 0.265
_KNEE = 0.8  # light above this is compressed, so that highlights keep some detail
_STEPS = 52


def to_sdr(image: Image.Image, transfer: int, primaries: int) -> Image.Image:
    """Tone-map an HDR picture. Any other is returned as it is."""
    return image.filter(_table(transfer, primaries)) if transfer in (_PQ, _HLG) else image


@cache
def _table(transfer: int, primaries: int) -> ImageFilter.Color3DLUT:
    """The tone-mapping lookup table. FFmpeg's scaler takes 8 s to build its own."""
    signal = np.indices((_STEPS,) * 3).reshape(3, -1)[::-1].T / (_STEPS - 1)
    light = _pq_light(signal) if transfer == _PQ else _hlg_light(signal)
    if primaries != _BT709:
        matrix = _P3_TO_SRGB if primaries == _DISPLAY_P3 else _BT2020_TO_SRGB
        light = (light @ np.transpose(matrix)).clip(0)
    peak = light.max(axis=1, keepdims=True).clip(_KNEE)
    light *= (1 - (1 - _KNEE) ** 2 / (peak + 1 - 2 * _KNEE)) / peak
    srgb = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_STEPS, srgb.astype(np.float32).ravel())


def _pq_light(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    power = signal ** (1 / 78.84375)
    ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
    nits: NDArray[np.float64] = 10_000 * ratio ** (1 / 0.1593017578125)
    return nits / _WHITE_NITS


def _hlg_light(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, upper) / _HLG_WHITE
