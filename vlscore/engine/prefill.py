"""A job's pictures and prompts through the model, in slices, reusing whatever is known."""

import math
from collections.abc import Callable, Collection

import numpy as np

from ..kernels.matrix import Floats
from .cost_model import Rates
from .jobs import Inference, Job, Predict, Predicted, Score, Started, Visual
from .kv_cache.prefix import Cache, identity
from .model import Model
from .runners.decoder import ForwardInput, KVCache
from .sampler import log_softmax

SLICE_SECONDS = 0.8
_FEWEST_ROWS, _MOST_ROWS = 24, 384
_SCORED_TOGETHER = 8


class Prefill:
    def __init__(
        self, job: Job, model: Model, cache: Cache, rates: Rates, clock: Callable[[], float]
    ) -> None:
        """`clock` stands still while `model.pause` runs other jobs' steps."""
        self._model, self._cache, self._rates, self._clock = model, cache, rates, clock
        # The job's tasks share their work even when the caches are off.
        self._own = Cache(math.inf if len(job.inferences) > 1 else 0)
        self._features: dict[bytes, Floats] = {}

    def read(self, inference: Inference) -> tuple[KVCache, Floats, Started]:
        """The state after the task's prompt, and the logits of its last token."""
        decoder, prompt, visuals = self._model.decoder, inference.prompt, inference.visuals
        tokens = identity(prompt, [visual.digest for visual in visuals])
        own, cached = self._own.longest_prefix(tokens), self._cache.longest_prefix(tokens)
        known, start = max(own, cached, key=lambda found: found[1])
        kv_cache = known.fork(start) if known else decoder.start()
        reused = start
        for visual, slot in zip(visuals, prompt.slots, strict=True):
            if slot[-1] >= start and (features := self._cache.features(visual.digest)) is not None:
                self._features[visual.digest] = features
                reused += int((slot >= start).sum())
        while True:
            logits = self._read_chunk(inference, kv_cache)
            if kv_cache.length == decoder.keep_at(prompt):
                self._cache.keep_prefix(tokens, kv_cache)
                self._own.keep_prefix(tokens, kv_cache)
            if kv_cache.length == len(prompt.ids):
                return kv_cache, logits, Started(reused - own[1], own[1])

    def _read_chunk(self, inference: Inference, kv_cache: KVCache) -> Floats:
        model, prompt, start = self._model, inference.prompt, kv_cache.length
        row_seconds = self._rates.prompt_row(model.costs, start)
        rows = int(np.clip(SLICE_SECONDS / max(row_seconds, 1e-9), _FEWEST_ROWS, _MOST_ROWS))
        end = model.decoder.chunk_end(prompt, start, rows)
        visual, parts = np.zeros(end - start, bool), []
        for picture, slot in zip(inference.visuals, prompt.slots, strict=True):
            first, last = np.searchsorted(slot, (start, end))
            if first < last:
                visual[slot[first:last] - start] = True
                parts.append(self._features_of(picture)[:, first:last])
        features = np.concatenate(parts, axis=1) if parts else None
        num_logits = int(end == len(prompt.ids))
        run = ForwardInput(
            kv_cache,
            prompt.ids[start:end],
            prompt.positions[:, start:end],
            num_logits,
            visual,
            features,
        )
        model.pause()
        began = self._clock()
        [logits] = model.decoder.forward([run])
        self._rates.prompt.record(model.costs.prompt(start, end), self._clock() - began)
        return logits

    def _features_of(self, visual: Visual) -> Floats:
        layout, digest, frames = visual
        if digest not in self._features:
            began = self._clock()
            self._features[digest] = self._model.encode(frames, layout)
            self._rates.tower.record(self._model.costs.tower(layout), self._clock() - began)
            self._cache.keep(digest, self._features[digest])
        return self._features[digest]

    def score(self, inference: Score, kv_cache: KVCache, logits: Floats) -> list[float]:
        """Each continuation's logprob, with that of its ending."""
        first, scores = log_softmax(logits[-1]), []
        for start in range(0, len(inference.continuations), _SCORED_TOGETHER):
            self._model.pause()
            group = inference.continuations[start : start + _SCORED_TOGETHER]
            inputs = [
                ForwardInput(
                    kv_cache.fork(kv_cache.length),
                    np.array(ids),
                    inference.prompt.positions_after(0, len(ids)),
                    len(ids),
                )
                for ids in group
            ]
            for ids, rows in zip(group, self._model.decoder.forward(inputs), strict=True):
                logprobs = log_softmax(rows)
                inside = logprobs[np.arange(len(ids) - 1), ids[1:]].sum()
                ending = np.logaddexp.reduce(logprobs[-1, inference.endings])
                scores.append(float(first[ids[0]] + inside + ending))
        return scores

    def predict(
        self, inference: Predict, kv_cache: KVCache, logits: Floats, stops: Collection[int]
    ) -> Predicted:
        """A token at a time, as an answer is written."""
        tokens: list[int] = []
        rows = []
        for step in range(inference.limit):
            self._model.pause()
            rows.append(log_softmax(logits[-1]))
            tokens.append(inference.tokens[step] if inference.tokens else int(rows[-1].argmax()))
            if not inference.tokens and tokens[-1] in stops:
                break
            run = ForwardInput(
                kv_cache, np.array(tokens[-1:]), inference.prompt.positions_after(step, 1), 1
            )
            [logits] = self._model.decoder.forward([run])
        return Predicted(tokens, np.stack(rows))
