"""Tokenizes text, such that a user's text can never become a control token."""

import json
import re
from typing import Any

from tokenizers import Tokenizer

_SURROGATE = re.compile("[\ud800-\udfff]")
_FIRST_DISGUISE = 0xD800


class Vocabulary:
    """A model's tokenizer, with its added tokens handled apart. Threads may share it.

    `escape` swaps the first character of every control token for a lone surrogate, which no valid
    text holds. What still spells a control token after a template has run is the template's own.
    """

    def __init__(self, tokenizer: Any) -> None:
        stored = json.loads(tokenizer.backend_tokenizer.to_str())
        added = stored["added_tokens"]
        stored |= {"added_tokens": [], "post_processor": None, "truncation": None, "padding": None}
        self._plain = Tokenizer.from_str(json.dumps(stored))
        self.added: dict[str, int] = {token["content"]: token["id"] for token in added}
        self.special: dict[int, str] = {t["id"]: t["content"] for t in added if t["special"]}
        longest_first = sorted(self.added, key=len, reverse=True)
        self._added_token = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        # A fine-tune's added words are ordinary vocabulary; tags are not.
        starts = sorted({t["content"][0] for t in added if t["special"] or t["content"][0] in "<["})
        self._disguise = {ord(start): _FIRST_DISGUISE + n for n, start in enumerate(starts)}
        self._reveal = {disguise: start for start, disguise in self._disguise.items()}

    def escape(self, value: Any) -> Any:
        """A user's string, or JSON value, made safe to hand to a template."""
        if isinstance(value, str):
            return _SURROGATE.sub("\ufffd", value).translate(self._disguise)
        if isinstance(value, dict):
            return {self.escape(key): self.escape(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.escape(item) for item in value]
        return value

    def first_token(self, text: str) -> int:
        """The first token of plain text. This keeps the GIL, which is slow to win back."""
        return next(iter(self._plain.encode(text).ids), 0)

    def encode(self, text: str) -> list[int]:
        """The ids of a rendered template, or of escaped text."""
        pieces = self._added_token.split(text)
        runs = [run.translate(self._reveal) for run in pieces[::2] if run]
        encoded = iter(self._plain.encode_batch_fast(runs))  # unlike `encode`, it frees the GIL
        ids: list[int] = []
        for number, piece in enumerate(pieces):
            if piece:
                ids += [self.added[piece]] if number % 2 else next(encoded).ids
        return ids
