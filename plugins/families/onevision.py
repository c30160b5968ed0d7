"""LLaVA-OneVision: a view of the whole picture and, for a lone picture, a grid of tiles."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from PIL import Image
from transformers.image_processing_utils import select_best_resolution

from processing.picture import Size

from ..base import SIGLIP_BLOCK, Layout, Plugin
from ..transcription import Transcription

IMAGE = "<image>"
_LONGEST_UNTILED = 1536  # pixels: it is padded to a square before it is scaled to one tile


class OneVision(Plugin):
    family = "LLaVA-OneVision"
    architecture = "LlavaOnevisionForConditionalGeneration"
    dense = True
    tower = "model.vision_tower"
    tower_blocks = "encoder.layers"
    block_names = SIGLIP_BLOCK
    keeps_hidden_states = True  # `vision_feature_layer` may name any of them
    renames = (
        (r"^language_model\.lm_head\.", "lm_head."),
        (r"^(model\.)?language_model\.(model\.)?", "model.language_model."),
        (r"^(vision_tower|multi_modal_projector|image_newline)", r"model.\1"),
        (r"\.vision_tower\.vision_model\.", ".vision_tower."),
    )
    unused = (r"\.vision_tower\.head\.",)
    image_placeholder = IMAGE
    feature_tokens = (IMAGE, "<video>")
    transcription = Transcription(4096)
    end_of_turn = ("<|im_end|>",)

    def build_model(self) -> Any:
        self.config.vision_config.vision_use_head = False
        return transformers.LlavaOnevisionForConditionalGeneration(self.config)

    @property
    def side(self) -> int:
        """The patches along a tile's side."""
        return int(self.config.vision_config.image_size // self.config.vision_config.patch_size)

    def fit(self, size: Size, budget: int, alone: bool) -> Layout:
        if alone:
            shrinks = {
                min(width / size.width, height / size.height, 1.0)
                for height, width in self.config.image_grid_pinpoints
            }
            for shrink in sorted(shrinks, reverse=True):
                smaller = Size(*(max(1, int(side * shrink)) for side in size))
                if (layout := self._tiled(smaller)).tokens <= budget:
                    return layout
        span = self.side**2
        whole = size.scaled(min(1.0, _LONGEST_UNTILED / max(size)))
        return Layout(whole, span + 1, IMAGE * (span + 1), span, span)

    def _tiled(self, size: Size) -> Layout:
        """Tiles lose their padding and shrink if they are many. Each row ends in a newline."""
        tile, span = self.config.vision_config.image_size, self.side**2
        best = select_best_resolution((size.height, size.width), self.config.image_grid_pinpoints)
        down, across = best[0] // tile, best[1] // tile
        rows, columns = down * self.side, across * self.side
        if size.width / size.height > columns / rows:
            rows -= (rows - int(round(size.height * (columns / size.width), 7))) // 2 * 2
        else:
            columns -= (columns - int(round(size.width * (rows / size.height), 7))) // 2 * 2
        most_tiles = int(self.config.vision_aspect_ratio.removeprefix("anyres_max_"))
        if (excess := math.sqrt(rows * columns / (most_tiles * span))) > 1.1:
            rows, columns = int(rows // excess), int(columns // excess)
        tokens = span + rows * (columns + 1)
        patches = (down * across + 1) * span
        return Layout(size, tokens, IMAGE * tokens, patches, span, (1, down, across))

    def encode(self, model: Any, frames: Sequence[Image.Image], layout: Layout) -> torch.Tensor:
        # Transformers leaves a picture untiled only if it is one of several.
        company = 1 if layout.patches > layout.span else 2
        inputs = self.process([[self.resized(frames[0], layout.size)] * company])
        seen = model.model.get_image_features(
            inputs.pixel_values[:1],
            inputs.image_sizes[:1],
            vision_aspect_ratio=self.config.vision_aspect_ratio,
            batch_num_images=[company],
            return_dict=True,
        )
        return torch.stack(list(seen.pooler_output))
