"""Qwen3-VL, dense and mixture of experts. A Thinking checkpoint differs only in its template."""

from typing import Any, ClassVar

import torch
from transformers.vision_utils import get_vision_interpolation_indices_and_weights

from processing.video import Clip

from ..base import BlockNames, Chunk
from ..boxes import BoxFormat
from ..markup import THINK
from ..transcription import QwenMarkdown
from .qwen import END, START, VIDEO, QwenPlugin


class Qwen3VL(QwenPlugin):
    family = "Qwen3-VL"
    architecture = "Qwen3VLForConditionalGeneration"
    dense: ClassVar[bool] = True
    block_names = BlockNames(
        "norm1", "attn", ("attn.qkv",), "attn.proj", "norm2", "mlp.linear_fc1", "mlp.linear_fc2"
    )
    skips_blank = True
    video_size_is_total = True
    thinking = THINK
    boxes = BoxFormat()
    transcription = QwenMarkdown(1536)  # about 130 dpi

    def clip_text(self, clip: Clip, tokens_a_pair: int) -> str:
        pairs = zip(clip.times[::2], clip.times[1::2], strict=True)
        frames = START + VIDEO * tokens_a_pair + END
        return "".join(f"<{(first + second) / 2:.1f} seconds>{frames}" for first, second in pairs)

    def patch_positions(self, encoder: Any, grid: torch.Tensor) -> dict[str, torch.Tensor]:
        indices, weights = get_vision_interpolation_indices_and_weights(
            grid,
            encoder.num_grid_per_side,
            encoder.interpolation_mode,
            encoder.interpolation_align_corners,
            encoder.spatial_merge_size,
        )
        learned = {"interp_indices": indices, "interp_weights": weights}
        return super().patch_positions(encoder, grid) | learned

    def layer_additions(self, chunk: Chunk) -> dict[str, Any]:
        if chunk.features is None or len(chunk.features) == 1:
            return {}
        return {"visual_pos_masks": chunk.visual, "deepstack_visual_embeds": [*chunk.features[1:]]}


class Qwen3VLMoe(Qwen3VL):
    family = "Qwen3-VL MoE"
    architecture = "Qwen3VLMoeForConditionalGeneration"
    dense = False
