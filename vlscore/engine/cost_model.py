"""What work costs: counted in operations and bytes, and timed on this machine as it runs."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from plugins.base import Layout
from plugins.decoder_spec import DecoderSpec

from .runners.decoder import ForwardInput
from .runners.vision import EncoderSpec

_ATTENTION = 4 * 1.3  # operations for a pair of tokens and a channel, weighted for the softmax
_DELTA_RULE = 7 * 4  # operations for a number of a recurrent state, weighted for being float32
_FEWEST_ROWS = 6  # fewer take as long, since the matmul is then bound by memory bandwidth
_WINDOW_SECONDS = 30.0  # how much recent work a rate reflects
_USUAL_SPREAD = 1.25  # of a rate over its best, on a machine that is not busy with other work


class Stopwatch:
    """Measures wall time or, if the process was suspended meanwhile, CPU time."""

    def __init__(self) -> None:
        self._wall, self._cpu = time.monotonic(), time.thread_time()

    def seconds(self) -> float:
        wall, cpu = time.monotonic() - self._wall, time.thread_time() - self._cpu
        return cpu if wall > 1 + 8 * cpu else wall


@dataclass
class Rate:
    """Seconds for a unit of work, as a moving average. Any thread may read it."""

    _work: float = 0.0
    _recent: float = 0.0
    _best: float = math.inf
    _recorded: float = 0.0

    def record(self, work: float, seconds: float) -> None:
        kept = math.exp(-seconds / _WINDOW_SECONDS)
        total, self._work = (
            self.seconds_each * self._work * kept + seconds,
            self._work * kept + work,
        )
        self._recent, self._recorded = total / self._work, time.monotonic()
        self._best = min(self._best, self._recent)

    @property
    def seconds_each(self) -> float:
        """A slow spell fades by itself, since it could refuse all the work that would end it."""
        usual = min(self._recent, _USUAL_SPREAD * self._best)
        idle = max(0.0, time.monotonic() - self._recorded - _WINDOW_SECONDS)
        return usual + (self._recent - usual) * math.exp(-idle / _WINDOW_SECONDS)


class Run(NamedTuple):
    """Consecutive tokens of one sequence."""

    start: int
    end: int
    num_logits: int = 1


class CostModel:
    """Layers cost twice their parameters for each token, plus their attention or their states."""

    def __init__(self, encoder: EncoderSpec, decoder: DecoderSpec) -> None:
        self._encoder_spec, self._head_parameters = encoder, decoder.width * decoder.vocabulary
        self._parameters = sum(layer.parameters for layer in decoder.layers)
        self._state_size = decoder.state_size
        self._channels = sum(layer.num_heads * layer.head_dim for layer in decoder.layers)
        self.feature_bytes = 4 * 4 * decoder.width  # a token's, with DeepStack's three levels
        self.patch_bytes = 16 * 4 * encoder.width  # of activations, in the vision encoder
        self.logit_bytes = 4 * decoder.vocabulary  # a row's
        self.encoder, self.prefill, self.decode = Rate(), Rate(), Rate()

    def encoder_seconds(self, layout: Layout) -> float:
        return self._encoder_work(layout) * self.encoder.seconds_each

    def prefill_seconds(self, *runs: Run) -> float:
        return self._prefill_work(runs) * self.prefill.seconds_each

    def tokens_in(self, seconds: float, position: int) -> float:
        """How many tokens of a long prompt are prefilled in so long."""
        each = self.prefill_seconds(Run(position, position + 100, 0)) / 100
        return seconds / each if each else math.inf

    def record_encoder(self, layout: Layout, seconds: float) -> None:
        self.encoder.record(self._encoder_work(layout), seconds)

    def record_prefill(self, inputs: Sequence[ForwardInput], seconds: float) -> None:
        """Note a forward pass's time. Each KV cache must already have grown by its input."""
        runs = [
            Run(i.kv_cache.length - len(i.ids), i.kv_cache.length, i.num_logits) for i in inputs
        ]
        self.prefill.record(self._prefill_work(runs), seconds)

    def _encoder_work(self, layout: Layout) -> float:
        parameters, width, depth = self._encoder_spec
        return layout.patches * (2 * parameters + _ATTENTION * width * depth * layout.span)

    def _prefill_work(self, runs: Sequence[Run]) -> float:
        rows = max(sum(run.end - run.start for run in runs), _FEWEST_ROWS)
        pairs = sum(run.end**2 - run.start**2 for run in runs) / 2
        return (
            (2 * self._parameters + _DELTA_RULE * self._state_size) * rows
            + _ATTENTION * self._channels * pairs
            + 2 * self._head_parameters * sum(run.num_logits for run in runs)
        )
