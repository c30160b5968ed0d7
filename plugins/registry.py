"""Which plugin serves a model."""

import json

from transformers.models.auto.modeling_auto import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as CLASS_BY_TYPE,
)

from processing.errors import StartupError

from .base import Plugin, Source
from .gemma4 import Gemma4
from .onevision import OneVision
from .qwen2_vl import Qwen2VL, Qwen25VL
from .qwen3_5 import Qwen35
from .qwen3_vl import Qwen3VL, Qwen3VLMoe
from .r4b import R4B
from .smolvlm import SmolVLM

PLUGINS: tuple[type[Plugin], ...] = (
    Qwen3VL,
    Qwen3VLMoe,
    Qwen35,
    Qwen25VL,
    Qwen2VL,
    Gemma4,
    OneVision,
    R4B,
    SmolVLM,
)


def load_plugin(source: Source) -> Plugin:
    config = json.loads((source.folder / "config.json").read_bytes())
    kind = str(config.get("model_type"))
    named = config.get("architectures") or [CLASS_BY_TYPE.get(kind, kind)]
    for plugin in PLUGINS:
        if plugin.architecture in named:
            return plugin(source)
    supported = ", ".join(f"{plugin.family} ({plugin.architecture})" for plugin in PLUGINS)
    raise StartupError(
        f"No plugin serves {' or '.join(named)}. The supported families are: {supported}."
    )
