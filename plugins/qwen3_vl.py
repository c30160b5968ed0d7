"""Qwen3-VL, dense and mixture of experts. A Thinking checkpoint differs only in its template."""

from typing import Any, ClassVar

from processing.video import Clip

from .base import BlockNames, Chunk
from .boxes import BoxFormat
from .markup import THINK
from .qwen import END, START, VIDEO, QwenPlugin


class Qwen3VL(QwenPlugin):
    family = "Qwen3-VL"
    architecture = "Qwen3VLForConditionalGeneration"
    dense: ClassVar[bool] = True
    block_names = BlockNames(
        "norm1", "attn", ("attn.qkv",), "attn.proj", "norm2", "mlp.linear_fc1", "mlp.linear_fc2"
    )
    video_size_is_total = True
    thinking = THINK
    boxes = BoxFormat()

    def clip_text(self, clip: Clip, tokens_a_pair: int) -> str:
        pairs = zip(clip.times[::2], clip.times[1::2], strict=True)
        frames = START + VIDEO * tokens_a_pair + END
        return "".join(f"<{(first + second) / 2:.1f} seconds>{frames}" for first, second in pairs)

    def layer_additions(self, chunk: Chunk) -> dict[str, Any]:
        if chunk.features is None or len(chunk.features) == 1:
            return {}
        return {"visual_pos_masks": chunk.visual, "deepstack_visual_embeds": [*chunk.features[1:]]}


class Qwen3VLMoe(Qwen3VL):
    family = "Qwen3-VL MoE"
    architecture = "Qwen3VLMoeForConditionalGeneration"
    dense = False
