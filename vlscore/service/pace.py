"""When a document's next page should start, so that the deadline cuts few of them short."""

import time
from collections import deque
from collections.abc import Sequence
from statistics import fmean

from ..contract.request import Answer, Classify, Request
from ..engine.engine import Engine
from .admission import Ticket

_LONG_ANSWER = 4096  # tokens
_AHEAD_SECONDS = 2.0  # of prefill: enough to decode a page in, and little for others to wait for
_BATCHED_SHARE = 0.25  # of a decode step, what one more sequence adds to it
_MARGIN = 1.5
_RETRY_SECONDS = 1.0  # each try opens the file again


class Pace:
    """Predicts a page's time from the document's earlier pages."""

    def __init__(self, request: Request, engine: Engine, deadline: float) -> None:
        self._engine, self._deadline = engine, deadline
        written = [q for q in request.questions.values() if not isinstance(q.task, Classify)]
        limits = (min(question.max_tokens or _LONG_ANSWER, _LONG_ANSWER) for question in written)
        self._longest = max(limits, default=0)
        self._lengths = deque[int](maxlen=8)  # of the latest pages' answers
        self._prefill = self._retry_at = 0.0

    @property
    def may_retry(self) -> bool:
        return time.monotonic() >= self._retry_at

    def was_refused(self) -> None:
        self._retry_at = time.monotonic() + _RETRY_SECONDS

    def began(self, ticket: Ticket) -> None:
        self._prefill = ticket.seconds

    def finished(self, answers: Sequence[Answer]) -> None:
        self._lengths.append(max((answer.completion_tokens for answer in answers), default=0))

    def has_time(self, running: Sequence[Ticket]) -> bool:
        """Whether one more page should end in time, and let those that are running do so."""
        left, step = self._deadline - time.monotonic(), self._engine.costs.decode.seconds_each
        if not running:
            return self._prefill + fmean(self._lengths or [0]) * step < left
        # Until a page has ended, allow for a long one: the first must not be cut short by others.
        tokens = fmean(self._lengths or [self._longest])
        ahead = sum(ticket.backlog.seconds for ticket in running)
        share = _BATCHED_SHARE if self._engine.model.decoder.shares_passes else 1
        decode = tokens * step * (1 + share * len(running))
        return ahead < _AHEAD_SECONDS and _MARGIN * (ahead + self._prefill + decode) < left
