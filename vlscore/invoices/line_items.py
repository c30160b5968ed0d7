"""A preset's lines as they are written, so that a list which never ends costs only its end.

They are the answer's last field, so all the others are whole by the time that they begin.
"""

import json
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..contract.request import Logprob
from ..values.amounts import read_amount

_CLOSING = b"]}"
_MOST_COPIES = 5  # of one line, unless the page prints more or the total has room for them
_SPARE_LINES = 20  # beyond two for each of the page's rows with a digit


class LineItems:
    """Follows a preset's answer, to see when its lines loop and where it can be closed."""

    def __init__(self, page_text: str = "") -> None:
        self.is_stuck = False
        self._page_text = page_text
        rows = sum(any(map(str.isdecimal, row)) for row in page_text.splitlines())
        self._most_lines = 2 * rows + _SPARE_LINES if rows else math.inf
        self._tokens: list[Logprob] = []
        self._copies = Counter[str]()
        self._whole: list[Logprob] = []  # the answer up to the last whole line
        self._unrepeated: list[Logprob] = []  # and up to the last that was not a copy

    def add(self, tokens: Sequence[Logprob]) -> None:
        for token in tokens:
            for end, byte in enumerate(token.piece, 1):
                if byte in b"[}":
                    with suppress(ValueError):  # it is inside a string, or it ends the answer
                        self._note([*self._tokens, token._replace(piece=token.piece[:end])])
            self._tokens.append(token)

    def closed(self) -> list[Logprob]:
        """The tokens of an answer that ends after the lines worth keeping, if it got that far."""
        kept = self._unrepeated if self.is_stuck else self._whole
        return [*kept, Logprob(_CLOSING, 0.0)] if kept else []

    def _note(self, tokens: list[Logprob]) -> None:
        data = json.loads(b"".join(token.piece for token in tokens) + _CLOSING)
        if "line_items" not in data:  # it is in another list
            return
        last = data["line_items"][-1] if data["line_items"] else {}
        self._copies[key := json.dumps(last)] += 1
        self._whole = tokens
        # A model that makes lines up may count on for ever, and never repeat one.
        self.is_stuck |= len(data["line_items"]) > self._most_lines
        if (copies := self._copies[key]) == 1:
            self._unrepeated = tokens
        elif copies > _MOST_COPIES:
            # A till does print an article once for each time that it was scanned.
            amount, total = _size(last.get("amount")), _size(data.get("total"))
            description = last.get("description") or ""
            is_printed = bool(description) and self._page_text.count(description) >= copies
            self.is_stuck |= not (is_printed or 0 < copies * amount <= total)


def _size(amount: Any) -> float:
    return abs(float(next(iter(read_amount(str(amount))), 0)))
