"""Qwen3.5: Qwen3-VL's vision encoder, before a decoder whose layers mostly hold recurrent state."""

from dataclasses import replace
from typing import Any

from ..decoder_spec import DecoderSpec
from ..markup import TaggedTools
from .qwen3_vl import Qwen3VL


class Qwen35(Qwen3VL):
    family = "Qwen3.5"
    architecture = "Qwen3_5ForConditionalGeneration"
    keep_float = (r"\.in_proj_[ab]$",)  # tiny, and they set how fast the state decays
    unused = (r"^mtp\.",)
    tools = TaggedTools()

    def describe_decoder(self, model: Any) -> DecoderSpec:
        return replace(super().describe_decoder(model), has_centred_norms=True)
