"""R-4B, with none of its remote code: OneVision with Qwen3 text and a norm before the projector."""

import json
from collections import OrderedDict
from typing import Any

import transformers
from torch import nn

from processing.loader import load_image_processor, load_tokenizer

from ..base import Source
from ..markup import THINK
from .onevision import OneVision

_NOT_ONEVISION = ("model_type", "architectures", "auto_map")


class R4B(OneVision):
    family = "R-4B"
    architecture = "RForConditionalGeneration"
    thinking = THINK

    def load_config(self, source: Source) -> Any:
        stored = json.loads((source.folder / "config.json").read_text("utf-8-sig"))
        fields = {name: value for name, value in stored.items() if name not in _NOT_ONEVISION}
        fields["text_config"] = {"model_type": "qwen3", **fields["text_config"]}
        # LLaVA-NeXT's token count, which never shrinks the grid.
        fields["vision_aspect_ratio"] = "anyres_max_999"
        return transformers.LlavaOnevisionConfig(**fields)

    def load_parts(self, source: Source) -> tuple[Any, Any, str | None]:
        folder = str(source.folder)
        tokenizer = load_tokenizer(folder)
        image_processor = load_image_processor(folder, transformers.LlavaOnevisionImageProcessor)
        stored, _ = transformers.ProcessorMixin.get_processor_dict(folder)
        return tokenizer, image_processor, stored.get("chat_template") or tokenizer.chat_template

    def build_model(self) -> Any:
        model = super().build_model()
        stock = model.model.multi_modal_projector
        model.model.multi_modal_projector = nn.Sequential(
            OrderedDict(
                pre_norm=nn.LayerNorm(self.config.vision_config.hidden_size, eps=1e-6),
                linear_1=stock.linear_1,
                act=nn.GELU(),
                linear_2=stock.linear_2,
            )
        )
        return model

    def template_options(self, thinking: bool | None) -> dict[str, Any]:
        return {"thinking_mode": {None: "auto", True: "long", False: "short"}[thinking]}
