"""The nouns that the engine shares with its callers."""

import queue
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from PIL import Image

from plugins.base import Layout
from plugins.prompt import Prompt
from processing.errors import RequestError

from ..kernels.matrix import Floats
from .sampler import SamplingParams


class Visual(NamedTuple):
    """A picture or a clip."""

    layout: Layout
    digest: bytes  # SHA-256 of its content and of every setting that changes its features
    frames: list[Image.Image]  # filled once the request is admitted, and emptied once it is read


@dataclass(eq=False)
class Inference:
    prompt: Prompt
    visuals: list[Visual]  # in the prompt's order
    cancelled: bool = field(default=False, init=False)  # any thread may set it


@dataclass(eq=False)
class Generate(Inference):
    sampling: SamplingParams
    max_tokens: int
    matcher: Any = None  # an llguidance matcher, this task's own
    alternatives: int | None = None  # how many to report with each token's logprob; None for none


@dataclass(eq=False)
class Score(Inference):
    """How likely is each continuation, followed by any of `endings`?"""

    continuations: list[list[int]]
    endings: list[int]


@dataclass(eq=False)
class Predict(Inference):
    """What does the model predict before each of `tokens`, and then along its own greedy answer?"""

    tokens: list[int]
    limit: int


class Predicted(NamedTuple):
    tokens: list[int]
    logprobs: Floats  # [token, vocabulary]


class Started(NamedTuple):
    """The prompt has been read."""

    cached_tokens: int  # from the caches
    shared_tokens: int  # from an earlier task of the job


class Token(NamedTuple):
    id: int
    logprob: float = 0.0  # the model's own: before any mask, penalty or temperature
    alternatives: Sequence[tuple[int, float]] = ()


class Finished(NamedTuple):
    reason: str
    scores: Sequence[float] = ()  # logprobs, for a Score


Event = Started | Token | Finished | Predicted | RequestError


@dataclass(eq=False)
class Job:
    """Tasks that share pictures. Unless cancelled, each ends with a result or a RequestError."""

    inferences: list[Inference]
    events: queue.SimpleQueue[tuple[Inference, Event]] = field(default_factory=queue.SimpleQueue)
    created: float = field(default_factory=time.monotonic)
    begun: float | None = None  # when it left the queue
    read: bool = False

    def cancel(self) -> None:
        for inference in self.inferences:
            inference.cancelled = True

    def fail(self, error: RequestError) -> None:
        for inference in self.inferences:
            self.events.put((inference, error))
        self.cancel()
