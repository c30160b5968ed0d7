"""A job's prefill, as state that the scheduler resumes a chunk at a time."""

import math
from collections import deque
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..kernels.matrix import Floats
from .drafting.drafter import Drafter
from .drafting.lookups import Tokenizer
from .faults import ending_on_fault
from .jobs import Frames, Generate, Inference, Job, Predict, Score, Started, Visual
from .kv_cache.base import KVCache
from .kv_cache.caches import Caches
from .kv_cache.prefix import branch_length, token_keys
from .model import Model
from .runners.decoder import Decoder, ForwardInput
from .runners.vision import Encoding
from .scoring import LabelScoring, Prediction
from .sequence import Sequence


class SpecialTokens(NamedTuple):
    stops: Collection[int]  # end an answer
    banned: Collection[int]  # stand for features, and are never sampled


class _Queued(NamedTuple):
    inference: Inference
    branch: int  # the tokens that it shares with all that were submitted with it


class PromptChunks:
    """One prompt, from its longest cached prefix to its last token."""

    def __init__(
        self, job: Job, queued: _Queued, decoder: Decoder, own: Caches, shared: Caches
    ) -> None:
        """`own` has what the job's earlier prompts left, and takes the features that this needs."""
        inference, branch = queued
        self.inference, self._job, self._decoder = inference, job, decoder
        self._own, self._shared = own, shared
        self._tokens = token_keys(inference, job.scope)
        from_job, cached = own.prefix.match(self._tokens), shared.prefix.match(self._tokens)
        caches, match = (own, from_job) if from_job.length >= cached.length else (shared, cached)
        self.kv_cache = caches.prefix.fork(match) if match.length else decoder.new_kv_cache()
        if not (branch or decoder.forks_anywhere):
            branch = max(each.prefix.branch_length(self._tokens) for each in (own, shared))
        self._snapshots = decoder.snapshots(inference.prompt, branch)
        reused, self.needed = match.length, list[Visual]()
        for visual, slot in zip(inference.visuals, inference.prompt.slots, strict=True):
            if slot[-1] >= match.length:
                self.needed.append(visual)
                if (key := job.scope.features_key(visual.digest)) in shared.encoder:
                    own.encoder.insert(key, shared.encoder.get(key))
                    reused += int((slot >= match.length).sum())
        self.started = Started(reused - from_job.length, from_job.length)

    @property
    def done(self) -> bool:
        return self.kv_cache.length == len(self.inference.prompt.ids)

    def next_inputs(self, token_budget: int) -> list[ForwardInput]:
        prompt, start = self.inference.prompt, self.kv_cache.length
        stop = next((length for length in self._snapshots if length > start), len(prompt.ids))
        end = self._decoder.chunk_end(prompt, start, stop, token_budget)
        is_visual, parts = np.zeros(end - start, bool), []
        for visual, slot in zip(self.inference.visuals, prompt.slots, strict=True):
            first, last = np.searchsorted(slot, (start, end))
            if first < last:
                is_visual[slot[first:last] - start] = True
                key = self._job.scope.features_key(visual.digest)
                parts.append(self._own.encoder.get(key)[:, first:last])
        features = np.concatenate(parts, axis=1) if parts else None
        ids, positions = prompt.ids[start:end], prompt.positions[:, start:end]
        # A later prompt that differs only in its last few tokens can then fork this one's state.
        num_logits, tentative = (1, len(ids) - 1) if end == len(prompt.ids) else (0, 0)
        return [
            ForwardInput(self.kv_cache, ids, positions, num_logits, is_visual, features, tentative)
        ]

    def advance(self, *logits: Floats) -> None:
        prompt = self.inference.prompt
        if self.kv_cache.length in self._snapshots:
            self._own.prefix.insert(self._tokens, self.kv_cache)
            if self._job.cacheable:
                end = None if self._job.scope.keeps_text else prompt.public_length
                self._shared.prefix.insert(self._tokens[:end], self.kv_cache)

    def release(self) -> None:
        self.kv_cache.release()


Stage = PromptChunks | LabelScoring | Prediction


class Prefill:
    """Takes each inference in turn through the vision encoder, its prompt, and any scoring."""

    def __init__(
        self,
        job: Job,
        frames: Frames,
        model: Model,
        caches: Caches,
        special: SpecialTokens,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        """With no `tokenizer`, its sequences get no drafts."""
        self.job, self._frames, self._model = job, frames, model
        self._shared, self._special, self._tokenizer = caches, special, tokenizer
        # A job's prompts share their work even when the caches are off.
        self.own = Caches(math.inf, most_entries=math.inf)
        self._inferences = deque[_Queued]()
        self._stage: Stage | None = None
        self._encoding: Encoding | None = None
        self._sequences: list[Sequence] = []

    def extend(self, inferences: Collection[Inference]) -> None:
        branch = branch_length(inferences)
        self._inferences += (_Queued(inference, branch) for inference in inferences)

    @property
    def done(self) -> bool:
        waiting: list[_Queued | Stage] = [*self._inferences, *filter(None, [self._stage])]
        return self.job.cancelled or all(each.inference.cancelled for each in waiting)

    @property
    def position(self) -> int:
        return self._stage.kv_cache.length if self._stage else 0

    @property
    def is_encoding(self) -> bool:
        """Whether the next step may go to the vision encoder, where no sequence can ride along."""
        if self._stage is None:
            return self.job.begun is None and bool(self._frames)
        return self._next_visual() is not None

    def resume(self) -> Encoding | None:
        """Move on to what is next, and give the encoding if that comes before any forward pass."""
        while self._inferences and (self._stage is None or self._stage.inference.cancelled):
            self._drop_stage()
            queued = self._inferences.popleft()
            self._stage = PromptChunks(
                self.job, queued, self._model.decoder, self.own, self._shared
            )
        if self._encoding is None and (visual := self._next_visual()):
            self._encoding = Encoding(self._model.encode, self._frames[visual.digest], visual)
        return self._encoding

    def encoded(self, digest: bytes, features: Floats) -> None:
        self._encoding = None
        del self._frames[digest]
        self.own.encoder.insert(key := self.job.scope.features_key(digest), features)
        if self.job.cacheable:
            self._shared.encoder.insert(key, features)

    def next_inputs(self, token_budget: int) -> list[ForwardInput]:
        assert self._stage
        return self._stage.next_inputs(token_budget)

    def advance(self, *logits: Floats) -> None:
        assert self._stage
        self._stage.advance(*logits)
        if isinstance(chunks := self._stage, PromptChunks) and chunks.done:
            self.job.events.put((chunks.inference, chunks.started))
            self._stage = self._after_prompt(chunks.inference, chunks.kv_cache, *logits)
        if isinstance(scoring := self._stage, LabelScoring | Prediction) and scoring.done:
            self.job.events.put((scoring.inference, scoring.result()))
            self._drop_stage()

    def finish(self) -> list[Sequence]:
        """Hand over the job's sequences all at once, so that they share every decode step."""
        self._drop_stage()
        self._inferences.clear()
        sequences, self._sequences = self._sequences, []
        return sequences

    def release(self) -> None:
        self.own.budget.clear()

    def _after_prompt(
        self, inference: Inference, kv_cache: KVCache, logits: Floats
    ) -> Stage | None:
        """The KV cache passes to the next stage, or to a new sequence."""
        if isinstance(inference, Score):
            return LabelScoring(inference, kv_cache, logits, self._model.decoder)
        if isinstance(inference, Predict):
            return Prediction(inference, kv_cache, logits, self._special.stops)
        assert isinstance(inference, Generate)
        job, drafter = self.job, None
        if self._tokenizer:
            drafter = Drafter(self._tokenizer, inference.prompt, job.document, inference.matcher)
        sequence = Sequence(job, inference, kv_cache, *self._special, drafter)
        self._sequences.append(sequence)
        with ending_on_fault(sequence.end, "sampling"):
            sequence.advance(logits)
        return None

    def _next_visual(self) -> Visual | None:
        needed = self._stage.needed if isinstance(self._stage, PromptChunks) else ()
        key = self.job.scope.features_key
        return next((each for each in needed if key(each.digest) not in self.own.encoder), None)

    def _drop_stage(self) -> None:
        if self._encoding:
            self._encoding.cancel()
        if self._stage:
            self._stage.release()
        self._stage = self._encoding = None
