"""Where the model is: a folder, a hub name, or somewhere under AZUREML_MODEL_DIR."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import snapshot_download

from plugins import DEFAULT_MODEL
from processing.errors import StartupError

from ..contract.settings import Settings
from ..engine.faults import start_log
from ..engine.loading.checkpoint import check_folder, read_json
from ..engine.loading.identity import sampled_digest

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_NEEDED = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]


class ModelFiles(NamedTuple):
    folder: Path
    adapter: Path | None
    name: str  # as replies give it

    def fingerprint(self) -> str:
        """Tells one set of weights from another, wherever they lie, by samples of each file."""
        folders = filter(None, (self.folder, self.adapter))
        return sampled_digest(f for folder in folders for f in sorted(folder.glob("*.safetensors")))


def download(name: str, revision: str | None, into: Path | None = None, code: bool = False) -> Path:
    """To the hub's cache, or `into` a folder. What is already there is not fetched again."""
    config = _fetch(name, revision, None, ["config.json"]) / "config.json"
    if not config.exists():
        raise StartupError(
            f"{name} has no config.json, so it is no model that transformers saved. For an "
            "adapter, name its base as the model and give its folder in VLSCORE_ADAPTER."
        )
    check_folder(config.parent)
    if into or not any(config.parent.glob("*.safetensors")):
        from plugins.registry import plugins_for  # it imports torch, which takes seconds

        plugins_for(read_json(config))  # refused now, and not after gigabytes of weights
        start_log.info("Downloading %s", name)
    wanted = [*_NEEDED, "*.py"] if code else [*_NEEDED]
    if into:  # the model card tells a fine-tune's profile even if the folder is renamed
        wanted.append("README.md")
    return _fetch(name, revision, into, wanted)


def _fetch(name: str, revision: str | None, into: Path | None, wanted: list[str]) -> Path:
    try:
        folder = snapshot_download(
            name, revision=revision, local_dir=into, allow_patterns=wanted, ignore_patterns=["*/*"]
        )
    except Exception as error:  # the hub, the network and the disk each have their own types
        raise StartupError(
            f"{name} is not a folder here, and could not be downloaded ({type(error).__name__}). "
            "Check the name, the disk and the connection to huggingface.co (set HF_TOKEN for a "
            f"gated model). Or run `vlscore download {name}` on another machine, copy the folder "
            "here, and give its path as the model."
        ) from None
    return Path(folder)


def find_model(settings: Settings) -> ModelFiles:
    registered = os.environ.get("AZUREML_MODEL_DIR")
    roots = [Path(registered)] if registered else []
    named = settings.model or (None if registered else DEFAULT_MODEL)
    if named is None:
        folder = _only_model(roots[0], "AZUREML_MODEL_DIR")
    elif local := _existing(Path(named), roots):
        folder = _only_model(local, "VLSCORE_MODEL")
        roots.append(local)
    elif _HUB_NAME.fullmatch(named):
        folder = download(named, settings.revision, code=settings.trust_remote_code)
    else:
        raise StartupError(f"VLSCORE_MODEL is {named!r}, which is neither a folder nor a hub name.")

    adapter = _adapter(settings.adapter, roots)
    name = _name_of(folder) + (f"+{_name_of(adapter)}" if adapter else "")
    return ModelFiles(folder, adapter, name)


def _name_of(folder: Path) -> str:
    if folder.parent.name == "snapshots":  # the hub's cache: models--owner--name/snapshots/commit
        return folder.parent.parent.name.rpartition("--")[2]
    return folder.parent.name if folder.name.isdigit() else folder.name  # Azure's name/version


def _existing(path: Path, roots: list[Path]) -> Path | None:
    places = [*(root / path for root in roots), path.expanduser()]
    return next((place for place in places if place.is_dir()), None)


def _folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    seen = set()
    for folder, children, files in os.walk(root.absolute(), followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(name for name in children if not name.startswith((".", "__MACOSX")))
        yield Path(os.path.normpath(folder)), files


def _is_adapter(files: list[str]) -> bool:
    return any(name.startswith(("adapter_config.", "adapter_model.")) for name in files)


def _has_weights(files: list[str]) -> bool:
    return any(re.match(r"(pytorch_)?model.*\.(safetensors|bin)", name) for name in files)


def _lacks_only_weights(files: list[str]) -> bool:
    """Whether a folder looks like a model's, and not an adapter's or an OCR model's."""
    return "config.json" in files and not _is_adapter(files) and "inference.onnx" not in files


def _only_model(root: Path, setting: str) -> Path:
    folders = list(_folders(root))
    found = [folder for folder, files in folders if _has_weights(files)]
    found = found or [folder for folder, files in folders if _lacks_only_weights(files)]
    if len(found) > 1:
        names = ", ".join(os.path.relpath(folder, root) for folder in found)
        raise StartupError(
            f"{setting} holds several models ({names}). Keep one, or name one in VLSCORE_MODEL."
        )
    if not found and any(_is_adapter(files) for _, files in folders):
        raise StartupError(
            f"{setting} holds an adapter but no base model. Put the base's folder beside it, or "
            "name the base in VLSCORE_MODEL and the adapter in VLSCORE_ADAPTER."
        )
    if not found or not (found[0] / "config.json").exists():
        raise StartupError(
            f"{setting} ({root}) holds no folder with a config.json and safetensors weights. "
            "Fetch a model with `vlscore download`, and register that folder."
        )
    return found[0]


def _adapter(named: Path | None, roots: list[Path]) -> Path | None:
    if named:
        if not (place := _existing(named, roots)):
            raise StartupError(f"VLSCORE_ADAPTER is {str(named)!r}, which is not a folder.")
        if (place / "adapter_config.json").exists():
            return place.absolute()
        roots = [place]
    found = sorted({f for root in roots for f, files in _folders(root) if _is_adapter(files)})
    if len(found) > 1:
        names = ", ".join(folder.name for folder in found)
        raise StartupError(f"There are several adapters ({names}). Name one in VLSCORE_ADAPTER.")
    if (named or found) and not (found and (found[0] / "adapter_config.json").exists()):
        raise StartupError(
            f"{found[0] if found else named} has no adapter_config.json. "
            "Set VLSCORE_ADAPTER to the whole folder that peft's `save_pretrained` wrote."
        )
    return found[0] if found else None
