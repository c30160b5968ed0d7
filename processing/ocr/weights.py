"""The files of an OCR model, under the names that the hub or RapidOCR gives them."""

import re
from pathlib import Path
from typing import NamedTuple

from ..errors import StartupError


class OcrWeights(NamedTuple):
    detector: Path
    recogniser: Path


def find_weights(folder: Path) -> OcrWeights:
    """RapidOCR has `PP-OCRv6_det_small.onnx`, and the hub `..._det_onnx/inference.onnx`."""
    files = sorted([*folder.glob("*.onnx"), *folder.glob("[!.]*/*.onnx")])

    def only(mark: str, role: str) -> Path:
        names = {file: str(file.relative_to(folder)).lower() for file in files}
        found = [file for file, name in names.items() if mark in re.split(r"[\W_]", name)]
        if len(found) != 1:
            raise StartupError(
                f"{folder} should hold one OCR {role}, an .onnx file with `{mark}` in its name or "
                f"its folder's, and holds {len(found)}."
            )
        return found[0].absolute()

    return OcrWeights(only("det", "detector"), only("rec", "recogniser"))
