"""Where the OCR model is: in VLSCORE_OCR_MODEL, in `ocr/` beside the model, or on the hub."""

import os
from contextlib import suppress
from pathlib import Path

from huggingface_hub import snapshot_download

from processing.errors import StartupError
from processing.ocr.weights import OcrWeights, find_weights

from ..contract.settings import Settings

OCR_FOLDER = "ocr"
_HUB_NAMES = "PaddlePaddle/PP-OCRv6_small_det_onnx", "PaddlePaddle/PP-OCRv6_small_rec_onnx"
_FILES = "inference.onnx", "inference.yml"
WITHOUT_OCR = (
    "Scans and photos get no OCR, and so no sources and no check of their values. Run "
    "`vlscore download`, or set VLSCORE_OCR_MODEL to a folder of OCR weights or to `none`."
)


def wants_ocr(settings: Settings) -> bool:
    return (settings.ocr_model or "").strip().lower() != "none"


def local_weights(settings: Settings, model: Path) -> OcrWeights | None:
    """The weights that the setting names, or else those in or beside the model's folder."""
    registered = [Path(root)] if (root := os.environ.get("AZUREML_MODEL_DIR")) else []
    roots = [model, model.parent, *registered]
    if named := settings.ocr_model:
        places = [*(root / named for root in reversed(roots)), Path(named).expanduser()]
        if not (folder := next((place for place in places if place.is_dir()), None)):
            raise StartupError(
                f"VLSCORE_OCR_MODEL is {named!r}, which is neither a folder nor `none`."
            )
        return find_weights(folder)
    for folder in roots:
        with suppress(StartupError):
            return find_weights(folder / OCR_FOLDER)
    return None


def download_ocr(into: Path | None = None) -> OcrWeights:
    """The makers' weights, in the hub's cache or `into` a folder. Each is fetched only once."""
    return OcrWeights(*(_fetch(name, into) for name in _HUB_NAMES))


def _fetch(name: str, into: Path | None) -> Path:
    place = into / name.rpartition("/")[2] if into else None
    cause = "files are missing"
    for is_offline in True, False:
        try:
            folder = snapshot_download(
                name, local_dir=place, allow_patterns=list(_FILES), local_files_only=is_offline
            )
        except Exception as error:  # the hub, the network and the disk each have their own types
            cause = type(error).__name__
            continue
        if all(Path(folder, file).is_file() for file in _FILES):
            return Path(folder, _FILES[0]).absolute()
    raise StartupError(f"{name} could not be downloaded ({cause}).")


def provide_ocr(root: Path) -> str:
    """Download OCR weights beside the models in `root`, and say how that went."""
    folder, ours = root / OCR_FOLDER, {name.rpartition("/")[2] for name in _HUB_NAMES}
    try:
        if any(path.name not in ours for path in folder.glob("[!.]*")):
            find_weights(folder)  # a user's files are never mixed with the hub's
        else:
            download_ocr(folder)
    except StartupError as error:
        return f"WARNING: {error} Without OCR weights in {folder}, scans may get no OCR."
    return f"The OCR weights are in {folder}"
