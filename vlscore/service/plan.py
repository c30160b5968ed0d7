"""A request at one picture budget: the work that it gives the engine, and what that will cost."""

import math

from processing.errors import RequestError

from ..engine.jobs import Generate, Inference, Score
from ..engine.kv_cache.prefix import common_length, identity
from ..engine.scheduler import Engine
from ..kernels.paged_kv import PAGE
from .request import Classify, Extract, Locate, Question, Request
from .tasks.base import Context, Responder
from .tasks.classify import Classification
from .tasks.extract import Extraction
from .tasks.generate import Generation
from .tasks.locate import Location

_SPEED_MARGIN = 1.5  # how much faster than measured the machine may turn out to be


def _responder(question: Question, context: Context) -> Responder:
    match task := question.task:
        case Extract():
            return Extraction(question, task, context)
        case Classify():
            return Classification(question, task, context)
        case Locate():
            return Location(question, task, context)
    return Generation(question, context)


class Plan:
    def __init__(self, request: Request, context: Context, engine: Engine) -> None:
        self.media, self._engine = context.media, engine
        self.responders: dict[str, Responder | RequestError] = {}
        for name, question in request.questions.items():
            try:
                self.responders[name] = _responder(question, context)
            except RequestError as error:
                if not request.named or error.code in ("too_large", "context_length_exceeded"):
                    raise
                self.responders[name] = error
        self.owners = {
            inference: responder
            for responder in self.responders.values()
            if isinstance(responder, Responder)
            for inference in responder.inferences
        }
        self.seconds, self._prompt_tokens = self._predict(list(self.owners))

    def _predict(self, inferences: list[Inference]) -> tuple[float, int]:
        """An idle engine's time to the first token, and the prompt tokens that it will hold."""
        costs, cache, rates = self._engine.model.costs, self._engine.cache, self._engine.rates
        towers: dict[bytes, float] = {}
        work, held, previous = 0.0, 0, None
        for inference in inferences:
            tokens = identity(inference.prompt, [visual.digest for visual in inference.visuals])
            shared = 0 if previous is None else common_length(previous, tokens)
            if not self._engine.model.decoder.batches:  # such a decoder keeps only some states
                shared = min(shared, self._engine.model.decoder.keep_at(inference.prompt))
            start, end = max(shared, cache.longest_prefix(tokens)[1]), len(tokens)
            for (layout, digest, _), slot in zip(
                inference.visuals, inference.prompt.slots, strict=True
            ):
                if slot[-1] >= start and cache.features(digest) is None:
                    towers[digest] = costs.tower(layout)
            work += costs.prompt(start, end)
            if isinstance(inference, Score):
                work += costs.prompt(end, end + sum(map(len, inference.continuations)))
            held += PAGE + end - (shared if self._engine.model.decoder.batches else 0)
            previous = tokens
        tower_seconds = sum(towers.values()) * rates.tower.seconds_each
        return tower_seconds + work * rates.prompt.seconds_each, held

    def memory(self, seconds_left: float) -> int:
        """The most bytes that it can take before its deadline."""
        model, rates = self._engine.model, self._engine.rates

        def time_for(seconds_each: float) -> float:
            return _SPEED_MARGIN * seconds_left / seconds_each if seconds_each else math.inf

        steps = time_for(rates.step.seconds_each)
        # However wide the batch, a token takes as long to write as one of a prompt takes to read.
        written = min(
            sum(
                min(inference.max_tokens, steps)
                for inference in self.owners
                if isinstance(inference, Generate)
            ),
            time_for(rates.prompt_row(model.costs, 0)),
        )
        patches = max((visual.layout.span for visual in self.media.visuals), default=0)
        return int(
            (self._prompt_tokens + written) * model.decoder.token_bytes
            + self.media.tokens * model.costs.feature_bytes
            + patches * model.costs.patch_bytes
            + self.media.decode_bytes()
        )
