"""What the Qwen families share: the size rule, patches in pairs of frames, and M-RoPE."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from qwen_vl_utils import smart_resize
from transformers.vision_utils import get_vision_position_ids

from processing.picture import Size
from processing.video import Clip, FrameRule

from ..base import Ids, Layout, Plugin, Source
from .blank import unpredictable_cells
from .video_options import VideoOptions

START, END, IMAGE, VIDEO = "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"
_SMALLEST_FRAME = 4  # tokens


class QwenPlugin(Plugin):
    """The base of the Qwen families, which see a picture whole, at a size near its own."""

    tower = "model.visual"
    tower_blocks = "blocks"
    image_placeholder = IMAGE
    video_placeholder: ClassVar[str] = START + VIDEO + END
    feature_tokens = (IMAGE, VIDEO)
    end_of_turn = ("<|im_end|>", "<|endoftext|>")
    video_size_is_total: ClassVar[bool] = False  # the video processor's limits are for all frames

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.video = VideoOptions(source, FrameRule(multiple=2, fewest=4))
        self.frame_rule = self.video.frame_rule

    @property
    def cell(self) -> int:
        """The side of the square of pixels that makes one token."""
        return int(self.image_processor.patch_size * self.image_processor.merge_size)

    def _cells(self, size: Size, fewest: int, most: int) -> tuple[int, int]:
        """Rows and columns by Qwen's rule, held to a budget that the rule can round past."""
        area = self.cell**2
        sides = smart_resize(
            size.height, size.width, self.cell, min(fewest, most) * area, most * area
        )
        rows, columns = (max(1, side // self.cell) for side in sides)
        if rows * columns > most:
            short = max(1, math.isqrt(most * min(size) // max(size)))
            long = min(most // short, max(short, round(short * max(size) / min(size))))
            rows, columns = (short, long) if size.width > size.height else (long, short)
        return rows, columns

    def _layout(self, grid: tuple[int, int, int], text: str, seconds: float = 0.0) -> Layout:
        steps, rows, columns = grid
        span = rows * columns * self.image_processor.merge_size**2
        size = Size(columns * self.cell, rows * self.cell)
        return Layout(size, math.prod(grid), text, steps * span, span, grid, seconds)

    def fit(self, size: Size, budget: int, alone: bool) -> Layout:
        limits, area = self.image_processor.size, self.cell**2
        most = max(1, min(budget, limits["longest_edge"] // area))
        rows, columns = self._cells(size, max(1, limits["shortest_edge"] // area), most)
        return self._layout((1, rows, columns), IMAGE * (rows * columns))

    def without_blank(self, image: Image.Image, layout: Layout) -> tuple[Image.Image, Layout]:
        pixels = self.resized(image, layout.size).numpy()
        kept = tuple(np.flatnonzero(unpredictable_cells(pixels, self.cell)).tolist())
        if (tokens := len(kept)) < layout.tokens:
            span = tokens * layout.span // layout.tokens
            layout = replace(
                layout, tokens=tokens, text=IMAGE * tokens, patches=span, span=span, kept=kept
            )
        return Image.fromarray(pixels.transpose(1, 2, 0)), layout

    def fit_clip(self, clip: Clip, budget: int) -> Layout:
        pairs = len(clip.times) // 2
        area = self.cell**2 * (len(clip.times) if self.video_size_is_total else 1)
        fewest = max(_SMALLEST_FRAME, math.ceil(self.video.min_pixels / area))
        most = max(1, int(min(budget // max(pairs, 4), self.video.max_pixels / area)))
        rows, columns = self._cells(clip.size.within_ratio(), fewest, most)
        text = self.clip_text(clip, rows * columns)
        return self._layout((pairs, rows, columns), text, 2 / clip.rate)

    def clip_text(self, clip: Clip, tokens_a_pair: int) -> str:
        return START + VIDEO * (tokens_a_pair * len(clip.times) // 2) + END

    def _patches(self, frames: Sequence[Image.Image], size: Size) -> torch.Tensor:
        """The vision encoder's input for a picture, or for one pair of a clip's frames."""
        if len(frames) == 1:
            patches = self.process(self.resized(frames[0], size), do_resize=False).pixel_values
        else:
            processor = self.video.processor
            patches = processor(
                torch.stack([self.resized(frame, size, processor) for frame in frames]),
                do_resize=False,
                do_sample_frames=False,
                cap_pixels_per_frame=False,  # or it warns of a default that changes nothing here
                input_data_format="channels_first",
                return_tensors="pt",
            ).pixel_values_videos
        return torch.as_tensor(patches)

    def encode(self, model: Any, frames: Sequence[Image.Image], layout: Layout) -> torch.Tensor:
        merge, (_, rows, columns) = self.image_processor.merge_size, layout.grid
        grid, steps = torch.tensor([[1, rows * merge, columns * merge]]), []
        given: dict[str, torch.Tensor] = {}
        # No pair of frames attends to another, so one at a time gives the same and takes less.
        for first in range(0, len(frames), 2):
            patches = self._patches(frames[first : first + 2], layout.size)
            if layout.kept:
                rows_kept = torch.arange(len(patches)).view(-1, merge**2)[[*layout.kept]].flatten()
                whole = self.patch_positions(model.model.visual, grid)
                patches, given = patches[rows_kept], {n: x[rows_kept] for n, x in whole.items()}
                given["cu_seqlens"] = torch.tensor([0, len(patches)], dtype=torch.int32)
            seen = model.model.visual(patches, grid_thw=grid, return_dict=True, **given)
            steps.append(torch.stack([seen.pooler_output, *seen.get("deepstack_features", ())]))
        return torch.cat(steps, dim=1)

    def patch_positions(self, encoder: Any, grid: torch.Tensor) -> dict[str, torch.Tensor]:
        """What the vision encoder derives from a grid, a row for each patch, as it takes it."""
        return {"position_ids": get_vision_position_ids(grid, encoder.spatial_merge_size)}

    def time_step(self, layout: Layout) -> float:
        """How far the time axis moves from one pair of frames to the next."""
        return 1.0

    def positions(self, ids: Ids, layouts: Sequence[Layout], slots: Sequence[Ids]) -> Ids:
        """Text moves all three axes together. Features spread over time, rows and columns."""
        positions = np.empty((3, len(ids)), np.int64)
        done = following = 0
        for layout, slot in zip(layouts, slots, strict=True):
            for run in np.split(slot, np.flatnonzero(np.diff(slot) > 1) + 1):
                positions[:, done : run[0]] = following + np.arange(run[0] - done)
                following += run[0] - done
                _, rows, columns = layout.grid
                steps = -(-len(run) // (rows * columns))
                grid = np.indices((steps, rows, columns)).reshape(3, -1)
                grid[0] = grid[0].astype(np.float32) * np.float32(self.time_step(layout))
                positions[:, run] = following + (grid[:, layout.kept] if layout.kept else grid)
                done, following = run[-1] + 1, following + grid.max() + 1
        positions[:, done:] = following + np.arange(len(ids) - done)
        return positions
