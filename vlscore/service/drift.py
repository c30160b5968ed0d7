"""A model's predictions along a given text, for comparing one precision with another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from processing.errors import RequestError

from ..contract.request import Request
from ..engine.jobs import Job, Predict, Predicted
from ..kernels.matrix import Floats
from .launch import Launch
from .service import Service


class Drift(NamedTuple):
    """How far one run's predictions are from a reference run's."""

    tokens: int
    mean_kl: float
    same_top: float  # the share of tokens for which both find the same one likeliest

    @classmethod
    def between(cls, reference: Floats, other: Floats) -> "Drift":
        """From two runs of logprobs, as [token, vocabulary]."""
        divergence = (np.exp(reference) * (reference - other)).sum(axis=1)
        same = reference.argmax(axis=1) == other.argmax(axis=1)
        return cls(len(reference), float(divergence.mean()), float(same.mean()))


def predictions(
    service: Service, request: Request, tokens: Sequence[int] | int
) -> tuple[list[int], Floats]:
    """Tokens, and the logprobs before each. Given a count, the model writes that many at most."""
    launch = Launch(service, request)
    plan, frames = launch.decode(launch.plan_at(request.max_image_tokens))
    [inference] = plan.owners
    given, limit = ((), tokens) if isinstance(tokens, int) else (tokens, len(tokens))
    job = Job([Predict(inference.prompt, inference.visuals, list(given), limit)])
    service.engine.submit(job, frames)
    while not isinstance(event := job.events.get()[1], Predicted | RequestError):
        pass
    job.cancel()
    if isinstance(event, RequestError):
        raise event
    return event.tokens, event.logprobs
