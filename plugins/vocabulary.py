"""Tokenizes text, such that a user's text can never become a control token."""

import re
from typing import Any

from tokenizers import Tokenizer, decoders
from transformers.convert_slow_tokenizer import bytes_to_unicode

_SURROGATE = re.compile("[\ud800-\udfff]")
_FIRST_DISGUISE = 0xD800
_BYTE_OF_LETTER = {letter: byte for byte, letter in bytes_to_unicode().items()}


class Vocabulary:
    """A model's tokenizer, with its added tokens handled apart. Threads may share it.

    `escape` swaps the first character of every control token for a lone surrogate, which no valid
    text holds. What still spells a control token after a template has run is the template's own.
    """

    def __init__(self, tokenizer: Any) -> None:
        whole = tokenizer.backend_tokenizer
        self._plain = Tokenizer(whole.model)  # which they share
        self._plain.normalizer, self._plain.pre_tokenizer = whole.normalizer, whole.pre_tokenizer
        self.is_byte_level = isinstance(whole.decoder, decoders.ByteLevel)
        added = whole.get_added_tokens_decoder()
        self.added: dict[str, int] = {token.content: id for id, token in sorted(added.items())}
        self.special: dict[int, str] = {
            id: t.content for id, t in sorted(added.items()) if t.special
        }
        longest_first = sorted(self.added, key=len, reverse=True)
        self._added_token = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        # A fine-tune's added words are ordinary vocabulary; tags are not.
        starts = sorted({t.content[0] for t in added.values() if t.special or t.content[0] in "<["})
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

    def token_bytes(self, token: int) -> bytes:
        """What a token of a byte-level vocabulary spells, unless it is an added one."""
        letters = self._plain.id_to_token(token) or ""
        return bytes(_BYTE_OF_LETTER[letter] for letter in letters if letter in _BYTE_OF_LETTER)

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
