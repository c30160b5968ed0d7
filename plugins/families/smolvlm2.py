"""SmolVLM2: SmolVLM with video. A frame is one tile, after its time in words."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from num2words import num2words
from PIL import Image
from torchvision.transforms.v2.functional import pil_to_tensor
from transformers.models.smolvlm import processing_smolvlm as stock

from processing.video import Clip, FrameRule

from ..base import Layout, Source
from .smolvlm import SmolVLM
from .video_options import VideoOptions


class SmolVLM2(SmolVLM):
    family = "SmolVLM2"
    architecture = "SmolVLMForConditionalGeneration"
    video_placeholder = "<video>"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.video = VideoOptions(source, FrameRule(fewest=4, most=64, fps=1.0))
        self.frame_rule = self.video.frame_rule

    def load_parts(self, source: Source) -> tuple[Any, Any, str | None]:
        """The published template drops a clip, so transformers puts its own in that one's place."""
        tokenizer, images, template = super().load_parts(source)
        has_video = "<video>" in (template or "")
        return tokenizer, images, template if has_video else stock.DEFAULT_CHAT_TEMPLATE

    def fit_clip(self, clip: Clip, budget: int) -> Layout:
        frame, count = self._tiled(clip.size.within_ratio(), self.tile), len(clip.times)
        length = timedelta(seconds=int(round(count / clip.rate, 3)))
        text = stock.DEFAULT_VIDEO_INTRO.format(frame_count=num2words(count), video_duration=length)
        for minutes, seconds in (divmod(int(time), 60) for time in clip.times):
            text += stock.FRAME_TIMESTAMP_MESSAGE.format(timestamp=f"{minutes:02}:{seconds:02}")
            text += frame.text
        text += stock.DEFAULT_MEDIA_OUTTRO
        tokens, patches = count * frame.tokens, count * frame.patches
        return Layout(frame.size, tokens, text, patches, frame.span, (count, 1, 1), 1 / clip.rate)

    def tiles(self, frames: Sequence[Image.Image], layout: Layout) -> Sequence[torch.Tensor]:
        if not layout.seconds_a_step:
            return super().tiles(frames, layout)
        options = {"input_data_format": "channels_first", "return_tensors": "pt"}
        return [
            self.video.processor(
                pil_to_tensor(frame)[None], do_sample_frames=False, **options
            ).pixel_values[0, 0]
            for frame in frames
        ]
