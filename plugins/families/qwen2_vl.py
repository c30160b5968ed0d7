"""Qwen2-VL and Qwen2.5-VL."""

from typing import ClassVar

from ..base import Layout
from ..boxes import BoxFormat, CornerBoxes
from ..markup import HermesTools
from ..transcription import Transcription
from .qwen import QwenPlugin


class Qwen2VL(QwenPlugin):
    family = "Qwen2-VL"
    architecture = "Qwen2VLForConditionalGeneration"
    dense = True
    skips_blank: ClassVar[bool] = True
    renames = (
        (r"^visual\.", "model.visual."),
        (r"^model\.(?!language_model\.|visual\.)", "model.language_model."),
    )
    boxes: ClassVar[BoxFormat] = CornerBoxes()
    transcription = Transcription(2048)  # about 130 dpi


class Qwen25VL(Qwen2VL):
    family = "Qwen2.5-VL"
    architecture = "Qwen2_5_VLForConditionalGeneration"
    skips_blank = False  # its vision encoder attends in windows of the whole grid
    boxes = BoxFormat(in_pixels=True)
    tools = HermesTools()

    def time_step(self, layout: Layout) -> float:
        return float(self.config.vision_config.tokens_per_second * layout.seconds_a_step)
