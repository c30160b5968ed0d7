"""What work costs: counted in operations, and timed on this machine as it runs."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

from plugins.base import Layout, Plugin

_ATTENTION = 4 * 1.3  # operations for a pair of tokens and a channel, weighted for the softmax
_FEWEST_ROWS = 6  # fewer take as long, waiting for the weights to come from memory
_MEMORY_SECONDS = 30.0  # how much recent work a rate reflects


@dataclass(frozen=True)
class Costs:
    """A stack of blocks costs twice its parameters for each row, plus its attention."""

    tower_parameters: int
    tower_channels: int  # width times depth
    decoder_parameters: int
    decoder_channels: int
    feature_bytes: int  # a token's, at most
    patch_bytes: int  # the tower's working memory for a patch

    @classmethod
    def of(cls, model: Any, plugin: Plugin) -> Self:
        blocks = model.get_submodule(f"{plugin.tower}.{plugin.tower_blocks}")
        layers = model.get_submodule(plugin.decoder).layers
        width = min(p.shape[-1] for p in blocks[0].parameters() if p.ndim == 2)
        queries = [m.out_features for name, m in layers.named_modules() if name.endswith(".q_proj")]
        return cls(
            sum(parameter.numel() for parameter in blocks.parameters()),
            width * len(blocks),
            sum(parameter.numel() for parameter in layers.parameters()),
            sum(queries),
            4 * 4 * model.lm_head.in_features,
            16 * 4 * width,
        )

    def tower(self, layout: Layout) -> float:
        attention = _ATTENTION * self.tower_channels * layout.span
        return layout.patches * (2 * self.tower_parameters + attention)

    def prompt(self, start: int, end: int) -> float:
        attention = _ATTENTION * self.decoder_channels * (start + end) / 2
        return max(end - start, _FEWEST_ROWS) * (2 * self.decoder_parameters + attention)


@dataclass
class Rate:
    """Seconds for a unit of work, averaged over the most recent work."""

    seconds_each: float = 0.0
    _seconds: float = 0.0
    _work: float = 0.0

    def record(self, work: float, seconds: float) -> None:
        kept = math.exp(-seconds / _MEMORY_SECONDS)
        self._seconds, self._work = self._seconds * kept + seconds, self._work * kept + work
        self.seconds_each = self._seconds / self._work


@dataclass(frozen=True)
class Rates:
    tower: Rate = field(default_factory=Rate)
    prompt: Rate = field(default_factory=Rate)
    step: Rate = field(default_factory=Rate)

    def prompt_row(self, costs: Costs, position: int) -> float:
        """Seconds for one token of a long prompt."""
        return self.prompt.seconds_each * costs.prompt(position, position + 100) / 100
