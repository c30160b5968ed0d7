"""Which plugin serves a model."""

import json
from collections.abc import Mapping
from typing import Any

from transformers.models.auto.modeling_auto import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as CLASS_BY_TYPE,
)

from processing.errors import StartupError

from .base import Plugin, Source
from .families.gemma4 import Gemma4
from .families.granite_docling import GraniteDocling
from .families.onevision import OneVision
from .families.qwen2_vl import Qwen2VL, Qwen25VL
from .families.qwen3_5 import Qwen35
from .families.qwen3_vl import Qwen3VL, Qwen3VLMoe
from .families.r4b import R4B
from .families.smolvlm import SmolVLM
from .families.smolvlm2 import SmolVLM2

PLUGINS: tuple[type[Plugin], ...] = (
    Qwen3VL,
    Qwen3VLMoe,
    Qwen35,
    Qwen25VL,
    Qwen2VL,
    Gemma4,
    OneVision,
    R4B,
    GraniteDocling,  # before SmolVLM, whose architecture it has
    SmolVLM,
    SmolVLM2,
)


def plugins_for(config: Mapping[str, Any]) -> list[type[Plugin]]:
    """The plugins for the architecture that a `config.json` names, or a StartupError."""
    kind = str(config.get("model_type"))
    named = config.get("architectures") or [CLASS_BY_TYPE.get(kind, kind)]
    if found := [plugin for plugin in PLUGINS if plugin.architecture in named]:
        return found
    supported = ", ".join(f"{plugin.family} ({plugin.architecture})" for plugin in PLUGINS)
    raise StartupError(
        f"No plugin serves {' or '.join(named)}. The supported families are: {supported}."
    )


def load_plugin(source: Source) -> Plugin:
    found = plugins_for(json.loads((source.folder / "config.json").read_bytes()))
    return next((plugin for plugin in found if plugin.serves(source.folder)), found[-1])(source)
