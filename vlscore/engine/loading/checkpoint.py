"""A model's tensors on disk: checked before any is read, and then read a few rows at a time."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from safetensors import SafetensorError, safe_open

from processing.errors import StartupError

if TYPE_CHECKING:  # a start checks the files before it has imported torch
    import torch

_FLOATS = ("F32", "F16", "BF16", "F64")
_CURE_FOR_QUANTIZED = (
    "Register the bfloat16 or float32 weights: the service quantizes them itself. "
    "For a QLoRA fine-tune, register the unquantized base beside the adapter."
)


class Stored(NamedTuple):
    """Where one tensor lies."""

    file: Path
    key: str
    shape: tuple[int, ...]

    def read(self, rows: slice | None = None) -> "torch.Tensor":
        """A copy of the tensor, or of some rows, in float32."""
        import torch

        # Opened for each read, because every page that a mapping has touched counts as our memory.
        with safe_open(self.file, "pt") as tensors:
            part = (
                tensors.get_tensor(self.key) if rows is None else tensors.get_slice(self.key)[rows]
            )
            result: torch.Tensor = part.to(torch.float32, copy=True)
        return result


def check_folder(folder: Path) -> None:
    """Stop on the usual ways in which a copied model is not whole."""
    for file in sorted(folder.iterdir()):
        if file.suffix not in (".safetensors", ".json", ".txt", ".jinja") or not file.is_file():
            continue
        with file.open("rb") as stream:
            if stream.read(23) == b"version https://git-lfs":
                raise StartupError(
                    f"{file.name} is a Git LFS pointer, not the file itself. "
                    "Run `git lfs pull` in its folder, or use `vlscore download`."
                )
    for name in "config.json", "adapter_config.json":
        if (folder / name).exists() and read_json(folder / name).get("quantization_config"):
            raise StartupError(f"The weights are quantized (4-bit or 8-bit). {_CURE_FOR_QUANTIZED}")


def read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):
        raise StartupError(f"{file.name} is not a JSON object. Copy it again.") from None


def weight_files(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    if (folder / "model.safetensors").exists():
        return [folder / "model.safetensors"]
    if not index.exists():
        raise StartupError(
            f"{folder} has no model.safetensors, and no index of shards. Only safetensors are "
            "loaded: save the model again with `save_pretrained`, or use `vlscore download`."
        )
    files = [folder / name for name in sorted(set(read_json(index)["weight_map"].values()))]
    if missing := [file.name for file in files if not file.exists()]:
        raise StartupError(f"The shard {missing[0]} is missing. Download or upload it again.")
    return files


def list_tensors(files: Iterable[Path]) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    for file in files:
        try:
            with safe_open(file, "pt") as tensors:
                parts = {key: tensors.get_slice(key) for key in tensors.keys()}  # noqa: SIM118
                kinds = {key: part.get_dtype() for key, part in parts.items()}
                found |= {key: Stored(file, key, tuple(parts[key].get_shape())) for key in parts}
        except (SafetensorError, OSError):
            raise StartupError(
                f"{file.name} is truncated or damaged. Download or upload it again."
            ) from None
        for key, kind in kinds.items():
            if kind not in _FLOATS and key.endswith("weight"):
                raise StartupError(f"{key} is quantized, as {kind}. {_CURE_FOR_QUANTIZED}")
    return found


def renamed(key: str, renames: Iterable[tuple[str, str]]) -> str:
    for pattern, replacement in renames:
        key = re.sub(pattern, replacement, key)
    return key


def some_of(names: Iterable[str]) -> str:
    first, *others = sorted(names)
    return f"{first} and {len(others)} more" if others else first
