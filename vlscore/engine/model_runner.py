"""Runs the scheduler's batches on the model, and times them for the cost model."""

from collections.abc import Callable
from typing import NamedTuple

from processing.errors import RequestError

from ..kernels.target import ROWS
from .cost_model import CostModel, Stopwatch
from .drafting.drafter import LONGEST_DRAFT
from .faults import ending_on_fault, log_fault
from .machine import release_memory
from .prefill import Prefill
from .runners.decoder import Decoder, ForwardInput
from .runners.vision import Encoding
from .scheduler import Batch
from .sequence import Sequence

# No step takes much longer than these, which bounds the wait of all other work.
_CHUNK_SECONDS, _ENCODER_SECONDS = 0.8, 0.4
_FEWEST_TOKENS, _MOST_TOKENS = 24, 384
_ROW_COST = 0.12  # of one more row in a decode step, as a share of the step


class _Share(NamedTuple):
    """A sequence's or a prefill's part of a forward pass."""

    inputs: list[ForwardInput]
    advance: Callable[..., None]  # takes each input's logits
    fail: Callable[[RequestError], None]
    is_prefill: bool = False


def _draft(sequence: Sequence, batch_size: int) -> None:
    """A drafted row must be likelier to give a token than its cost would be in another step."""
    free_rows = min(LONGEST_DRAFT, 2 * ROWS // batch_size - 1)
    sequence.draft(free_rows, _ROW_COST * batch_size / (1 + _ROW_COST * (batch_size - 1)))


class ModelRunner:
    def __init__(self, decoder: Decoder, costs: CostModel) -> None:
        self._decoder, self._costs = decoder, costs

    def token_budget(self, prefill: Prefill) -> int:
        tokens = self._costs.tokens_in(_CHUNK_SECONDS, prefill.position)
        return int(min(max(tokens, _FEWEST_TOKENS), _MOST_TOKENS))

    def run(self, batch: Batch) -> None:
        for sequence in batch.sequences:
            with ending_on_fault(sequence.end, "drafting"):
                _draft(sequence, len(batch.sequences))
        shares = [_Share([s.next_input()], s.advance, s.end) for s in batch.sequences if not s.done]
        if prefill := batch.prefill:
            with ending_on_fault(prefill.job.fail, "starting a prefill"):
                if encoding := prefill.resume():
                    self._encode(prefill, encoding)
                else:
                    inputs = prefill.next_inputs(batch.token_budget)
                    shares.append(_Share(inputs, prefill.advance, prefill.job.fail, True))
        if len(shares) < 2 or not (self._decoder.shares_passes and self._run_together(shares)):
            for share in shares:
                with ending_on_fault(share.fail, "running the decoder"):
                    self._forward([share])

    def _encode(self, prefill: Prefill, encoding: Encoding) -> None:
        watch = Stopwatch()
        features = encoding.resume(_ENCODER_SECONDS)
        encoding.seconds += watch.seconds()
        if features is not None:
            self._costs.record_encoder(encoding.visual.layout, encoding.seconds)
            prefill.encoded(encoding.visual.digest, features)
            release_memory()  # or the KV cache would come on top of the encoder's freed buffers

    def _run_together(self, shares: list[_Share]) -> bool:
        """Run one pass for all. False if it failed, which changes nothing: each can be retried."""
        try:
            self._forward(shares)
        except RequestError:  # the pool is full, but may have room for some of them
            return False
        except Exception as error:
            log_fault("running a shared forward pass, whose parts are now tried alone", error)
            return False
        return True

    def _forward(self, shares: list[_Share]) -> None:
        inputs, watch = [each for share in shares for each in share.inputs], Stopwatch()
        logits = iter(self._decoder.forward(inputs))
        if shares[-1].is_prefill:
            self._costs.record_prefill(inputs, watch.seconds())
        for share in shares:
            own = [next(logits) for _ in share.inputs]
            with ending_on_fault(share.fail, "sampling"):
                share.advance(*own)
        if len(shares) == 1 and not shares[0].is_prefill and len(inputs[0].ids) == 1:
            self._costs.decode.record(1, watch.seconds())
