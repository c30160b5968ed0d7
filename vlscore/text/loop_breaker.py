"""Ending one value of a JSON answer that is stuck in a loop, so that the other fields follow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..contract.request import Logprob
from .loops import LoopDetector
from .processor import TextProcessor

# A little sooner than the limits at which the whole answer is ended.
_PROSE, _TABLE = (5, 120), (250, 2500)
_QUOTE, _BACKSLASH = b'"\\'


def is_loop(tokens: Sequence[Logprob]) -> bool:
    """Whether a value with these tokens is one that a `LoopBreaker` ends."""
    if len(tokens) < _PROSE[1]:
        return False
    detector = LoopDetector(_PROSE, _TABLE)
    return any(detector.is_stuck_after(hash(token.piece), token.piece) for token in tokens)


class LoopBreaker:
    """A matcher whose mask, once a string or a number loops, allows only tokens that end it.

    It runs in step with the sequence, so where a value ends does not depend on timing.
    """

    def __init__(self, matcher: Any, text_processor: TextProcessor, in_reasoning: bool) -> None:
        self._matcher, self._text_processor = matcher, text_processor
        thinking = text_processor.plugin.thinking
        self._markers = [marker.encode() for marker in thinking[:2]] if thinking else []
        self._in_reasoning, self._in_string, self._escaped = in_reasoning, False, False
        self._detector: LoopDetector | None = None
        self._stuck = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._matcher, name)

    def compute_bitmask(self) -> bytes:
        mask: bytes = self._matcher.compute_bitmask()
        if not self._stuck or self._escaped:
            return mask
        start = '"' if self._in_string else r"[,}\]]"
        enders = self._text_processor.grammars.matcher(f"start: /{start}(?s:.*)/").compute_bitmask()
        both = np.frombuffer(mask, np.uint8) & np.frombuffer(enders, np.uint8)
        return both.tobytes() if both.any() else mask

    def consume_token(self, token: int) -> None:
        self.consume_tokens([token])

    def consume_tokens(self, tokens: list[int]) -> None:
        self._matcher.consume_tokens(tokens)
        for token in tokens:
            piece = self._text_processor.piece(token)
            if piece in self._markers and not self._in_string:
                self._in_reasoning = piece == self._markers[0]
            elif self._in_reasoning:
                continue
            elif self._stays_in_value(piece):
                self._detector = self._detector or LoopDetector(_PROSE, _TABLE)
                self._stuck |= self._detector.is_stuck_after(token, piece)
            else:
                self._detector, self._stuck = None, False

    def _stays_in_value(self, piece: bytes) -> bool:
        stays = self._in_string or piece.isdigit()
        for byte in piece:
            if byte == _QUOTE and not self._escaped:
                self._in_string, stays = not self._in_string, False
            self._escaped = byte == _BACKSLASH and not self._escaped
        return stays
