"""SmolVLM: a picture is a grid of tiles and then a view of the whole."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from PIL import Image

from processing.picture import Size

from ..base import SIGLIP_BLOCK, Layout, Plugin
from ..transcription import Transcription

IMAGE, FENCE = "<image>", "<fake_token_around_image>"


class SmolVLM(Plugin):
    family = "SmolVLM"
    architecture = "Idefics3ForConditionalGeneration"
    decoder = "model.text_model"
    dense = True
    tower = "model.vision_model"
    tower_blocks = "encoder.layers"
    block_names = SIGLIP_BLOCK
    image_placeholder = IMAGE
    feature_tokens = (IMAGE,)
    end_of_turn: ClassVar[tuple[str, ...]] = ("<end_of_utterance>",)
    transcription: Transcription = Transcription(1088)

    @property
    def tile(self) -> int:
        return int(self.image_processor.max_image_size["longest_edge"])

    def fit(self, size: Size, budget: int, alone: bool) -> Layout:
        longest = self.image_processor.size["longest_edge"]
        if not self.image_processor.do_image_splitting:
            longest = self.tile
        layouts = [
            self._tiled(size, edge) for edge in [*range(longest, self.tile, -self.tile), self.tile]
        ]
        return next((layout for layout in layouts if layout.tokens <= budget), layouts[-1])

    def _tiled(self, size: Size, edge: int) -> Layout:
        """The processor scales the longer side to `edge`, and then both up to whole tiles."""
        ratio = size.width / size.height
        short = int(edge / ratio) if ratio >= 1 else int(edge * ratio)
        short = max(1, short + short % 2)
        along = -(-edge // self.tile)
        across = -(-(along * self.tile * short // edge) // self.tile)
        rows, columns = (across, along) if ratio >= 1 else (along, across)

        span = (self.tile // self.config.vision_config.patch_size) ** 2
        tokens = span // self.config.scale_factor**2
        text, tiles = f"{FENCE}<global-img>{IMAGE * tokens}{FENCE}", 1
        if along > 1:
            lines = (
                "".join(
                    f"{FENCE}<row_{row}_col_{n}>{IMAGE * tokens}" for n in range(1, columns + 1)
                )
                for row in range(1, rows + 1)
            )
            text, tiles = "\n".join([*lines, "", text]), rows * columns + 1
        scaled = Size(edge, short) if ratio >= 1 else Size(short, edge)
        return Layout(scaled, tiles * tokens, text, tiles * span, span, (1, rows, columns))

    def tiles(self, frames: Sequence[Image.Image], layout: Layout) -> Sequence[torch.Tensor]:
        scaled = self.resized(frames[0], layout.size)
        return list(self.process(scaled, do_resize=False).pixel_values[0])

    def encode(self, model: Any, frames: Sequence[Image.Image], layout: Layout) -> torch.Tensor:
        seen = [
            model.model.vision_model(pixel_values=tile[None]).last_hidden_state
            for tile in self.tiles(frames, layout)
        ]
        features: torch.Tensor = model.model.connector(torch.cat(seen))
        return features.reshape(1, layout.tokens, -1)
