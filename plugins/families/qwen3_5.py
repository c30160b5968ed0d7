"""Qwen3.5: Qwen3-VL's vision encoder, before a decoder whose layers mostly hold recurrent state."""

from ..markup import TaggedTools
from .qwen3_vl import Qwen3VL


class Qwen35(Qwen3VL):
    family = "Qwen3.5"
    architecture = "Qwen3_5ForConditionalGeneration"
    dense = False
    keep_float = (r"\.in_proj_[ab]$",)  # tiny, and they set how fast the state decays
    unused = (r"^mtp\.",)
    tools = TaggedTools()
