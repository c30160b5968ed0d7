"""What callers hand to the engine, and the events that it hands back."""

import math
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
from .cache_scope import NO_KEY, CacheScope
from .sampler import SamplingParams

Frames = dict[bytes, list[Image.Image]]  # each visual's pixels, by its digest


class Visual(NamedTuple):
    """A picture or a clip."""

    layout: Layout
    digest: bytes  # SHA-256 of its content and of every setting that changes its features


@dataclass(eq=False)
class Inference:
    """One prompt, and what to do after its prefill."""

    prompt: Prompt
    visuals: list[Visual]  # in the prompt's order
    cancelled: bool = field(default=False, init=False)  # any thread may set it


@dataclass(eq=False)
class Generate(Inference):
    sampling: SamplingParams
    max_tokens: int
    matcher: Any = None  # a grammar's matcher, this inference's own
    alternatives: int | None = None  # how many to report with each token's logprob; None for none


@dataclass(eq=False)
class Score(Inference):
    """How likely is each continuation, followed by any of `endings`?"""

    continuations: list[list[int]]
    endings: list[int]


@dataclass(eq=False)
class Predict(Inference):
    """The logprobs before each of `tokens` or, with none, along the model's own greedy answer."""

    tokens: list[int]
    limit: int


class Predicted(NamedTuple):
    tokens: list[int]
    logprobs: Floats  # [token, vocabulary]


class Started(NamedTuple):
    """The prefill has ended."""

    cached_tokens: int  # from the caches
    shared_tokens: int  # from an earlier inference of the job


class Token(NamedTuple):
    id: int
    logprob: float = 0.0  # the model's own: before any mask, penalty or temperature
    alternatives: Sequence[tuple[int, float]] = ()
    drafted: bool = False  # whether a verified draft had it


class Finished(NamedTuple):
    reason: str
    scores: Sequence[float] = ()  # logprobs, for a Score


Event = Started | Token | Finished | Predicted | RequestError


class Backlog(NamedTuple):
    """A job's standing in the prefill queue."""

    seconds: float  # of prefill left
    patience: float = 0.0  # the seconds that it may still lose to shorter prefills
    place: float = math.inf


@dataclass(eq=False)
class Job:
    """Inferences that share pictures. Unless cancelled, each ends with a result or an error.

    The engine holds the job's prefix and features until it is cancelled, so its caller must.
    """

    inferences: list[Inference]
    deadline: float = math.inf
    document: str = ""  # the text of its PDF pages, which only drafts read
    cacheable: bool = True  # whether its features and prefixes are kept for later jobs
    scope: CacheScope = NO_KEY  # which jobs those are
    is_bulk: bool = False  # whether its answers may wait for other prefills, to decode with them
    events: queue.SimpleQueue[tuple[Inference, Event]] = field(default_factory=queue.SimpleQueue)
    created: float = field(default_factory=time.monotonic)
    cancelled: bool = False
    # Only the scheduler writes these.
    begun: float | None = None  # when its prefill first ran
    backlog: Backlog | None = None  # None until it is queued

    def cancel(self) -> None:
        self.cancelled = True
        for inference in self.inferences:
            inference.cancelled = True

    def fail(self, error: RequestError) -> None:
        for inference in self.inferences:
            self.events.put((inference, error))
        self.cancel()
