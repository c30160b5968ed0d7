"""Gemma 4: soft tokens between a begin and an end marker, pooled from a dense grid of patches."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.models.gemma4.image_processing_gemma4 import get_aspect_ratio_preserving_size

from processing.errors import RequestError
from processing.picture import Size

from ..base import Chunk, Layout, Plugin, Source
from ..markup import BracedTools, Markers
from ..transcription import Transcription

BEGIN, IMAGE, END = "<|image>", "<|image|>", "<image|>"
BUDGETS = (1120, 560, 280, 140, 70)  # the ones that it was trained on


def dense_grid(positions: torch.Tensor) -> tuple[int, int]:
    """The rows and columns of patches, from their (x, y). Padding is -1, and must come last."""
    real = int((positions != -1).all(dim=-1).sum())
    columns, rows = (positions.amax(dim=0) + 1).tolist()
    expected = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(-1)
    if not real or not torch.equal(positions[:real], expected):
        message = "The image processor's patches do not fill a grid. Check its settings."
        raise RequestError("invalid_image", message)
    return rows, columns


class Gemma4(Plugin):
    family = "Gemma 4"
    architecture = "Gemma4ForConditionalGeneration"
    tower = "model.vision_tower"
    tower_blocks = "encoder.layers"
    keep_float = (r"\.router\.",)
    unused = (r"^model\.(audio_tower|embed_audio)\.",)
    image_placeholder = IMAGE
    feature_tokens = (IMAGE, "<|video|>", "<|audio|>")
    end_of_turn = ("<turn|>", "<|tool_response>")
    thinking = Markers("<|channel>", "<channel|>", label="thought")
    tools = BracedTools()
    transcription = Transcription(BUDGETS[0])

    def load_config(self, source: Source) -> Any:
        config = super().load_config(source)
        config.audio_config = None  # the service takes no sound
        return config

    def fit(self, size: Size, budget: int, alone: bool) -> Layout:
        patch, pool = self.image_processor.patch_size, self.image_processor.pooling_kernel_size
        cell = patch * pool
        # Past the checkpoint's own budget only for a picture that has the pixels.
        useful = max(self.image_processor.max_soft_tokens, size.area // cell**2)
        most = next((tokens for tokens in BUDGETS if tokens <= min(budget, useful)), BUDGETS[-1])
        height, width = get_aspect_ratio_preserving_size(
            size.height, size.width, patch, most * pool**2, pool
        )
        rows, columns = height // cell, width // cell
        tokens, patches = rows * columns, rows * columns * pool**2
        text = BEGIN + IMAGE * tokens + END
        return Layout(Size(width, height), tokens, text, patches, patches, (1, rows, columns))

    def encode(self, model: Any, frames: Sequence[Image.Image], layout: Layout) -> torch.Tensor:
        room = min(tokens for tokens in BUDGETS if tokens >= layout.tokens)
        padded = self.process(
            self.resized(frames[0], layout.size), do_resize=False, max_soft_tokens=room
        )
        rows, columns = dense_grid(padded.image_position_ids[0])
        real = slice(rows * columns)  # the vision encoder is spared the padding
        seen = model.model.get_image_features(
            padded.pixel_values[:, real], padded.image_position_ids[:, real], return_dict=True
        )
        return torch.stack(seen.pooler_output)

    @property
    def reads_pictures_whole(self) -> bool:
        return bool(self.config.text_config.use_bidirectional_attention == "vision")

    def run_decoder(self, model: Any, chunk: Chunk, cache: Any) -> torch.Tensor:
        pictures = {}
        if chunk.features is not None:
            earlier = chunk.visual.new_zeros(1, cache.get_seq_length())
            features: Any = (chunk.features[0],)
            pictures = {
                "mm_encoder_outputs": {"image": BaseModelOutputWithPooling(pooler_output=features)},
                "mm_token_type_ids": torch.cat([earlier, chunk.visual], dim=1).long(),
            }
        hidden: torch.Tensor = model.model(
            chunk.ids, position_ids=chunk.positions, cache=cache, use_cache=True, **pictures
        ).last_hidden_state
        return hidden

    def finish_logits(self, logits: torch.Tensor) -> torch.Tensor:
        cap = self.config.text_config.final_logit_softcapping
        return torch.tanh(logits / cap) * cap if cap else logits
