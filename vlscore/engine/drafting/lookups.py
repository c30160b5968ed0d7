"""Two ways to guess an answer's next token. Each is immutable, so a draft extends it freely."""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple, Protocol, Self

FORCED = -1  # stands for a run of tokens that the grammar forced
_NUMBER, _FORCED = chr(0x10FFFE), chr(0x10FFFF)  # beyond any vocabulary
_NGRAMS = (16, 8, 4, 3, 2, 1)
_SUFFIXES = (32, 16, 10, 6, 3)  # bytes
_TRUSTED = 12  # matched bytes, after which a place in the text is worth coming back to
_LONGEST_TOKEN = 24
_WORDLIKE = re.compile(rb"[0-9A-Za-z\x80-\xff]")
_SPACE = re.compile(rb"\s+")


class Tokenizer(Protocol):
    """The model's tokenizer, as far as drafts need it."""

    def plain_piece(self, token: int) -> bytes:
        """A token's text, which is empty for a control token or a tag."""

    def encode(self, text: str) -> list[int]: ...

    def first_token(self, text: str) -> int: ...


class Guess(NamedTuple):
    token: int
    kind: Hashable  # guesses of one kind come true about as often
    prior: float  # how often that is, before this answer has shown it


class TokenLookup(NamedTuple):
    """What followed the answer's last tokens when they last came, in it or in the prompt.

    All numbers match each other, and so do all forced runs. So the punctuation around one field
    or coordinate predicts that around the next. Tokens are characters here, for `str.rfind`.
    """

    tokenizer: Tokenizer
    tokens: str = ""
    shapes: str = ""

    def after(self, tokens: Iterable[int]) -> Self:
        new = "".join(_FORCED if token == FORCED else chr(token) for token in tokens)
        piece = self.tokenizer.plain_piece
        shapes = (_NUMBER if t != _FORCED and piece(ord(t)).isdigit() else t for t in new)
        return self._replace(tokens=self.tokens + new, shapes=self.shapes + "".join(shapes))

    def guess(self) -> Guess | None:
        for length in _NGRAMS:
            if (at := self.shapes.rfind(self.shapes[-length:], 0, -1)) >= 0:
                if (shape := self.shapes[at + length]) == _FORCED:
                    return None
                is_copy = self.tokens.startswith(self.tokens[-length:], at)
                prior = length / (length + 3) if is_copy or shape != _NUMBER else 0.1
                kind = length, is_copy, shape == _NUMBER, self.shapes[-1] if length < 4 else ""
                return Guess(ord(self.tokens[at + length]), kind, prior)
        return None


def folded(text: str) -> bytes:
    """The text as a `TextLookup` takes it, with one space for any white space."""
    return " ".join(text.split()).encode(errors="ignore")


class TextLookup(NamedTuple):
    """What follows the answer's last characters in a document's text. Markup is passed over."""

    tokenizer: Tokenizer
    text: bytes
    tail: bytes = b""  # the end of the answer, with a space for markup
    cursor: int = 0
    matched: int = 0  # how much of the answer is known to end at the cursor
    anchor: int = 0  # the cursor, when it was last trusted
    markup: int | None = None  # the last token, if it was not text

    def after(self, tokens: Iterable[int]) -> Self:
        for token in tokens if self.text else ():
            self = self._after(token)
        return self

    def guess(self) -> Guess | None:
        following = self.text[self.cursor : self.cursor + _LONGEST_TOKEN]
        if self.tail.endswith(b" "):
            following = following.lstrip()
        if not (text := following.decode(errors="ignore")):
            return None
        token = self.tokenizer.first_token(text)
        if self.markup is not None:
            return Guess(token, ("after", self.markup), 0.4)
        strength = min(self.matched, _SUFFIXES[0]).bit_length()
        return Guess(token, ("text", strength), strength / 7)

    def _after(self, token: int) -> Self:
        piece = _SPACE.sub(b" ", self.tokenizer.plain_piece(token))
        word, text = piece.strip(), self.text
        tail = self.tail.rstrip() + piece if piece.startswith(b" ") else self.tail + piece
        start = self.cursor + text.startswith(b" ", self.cursor)
        if word and self.matched + self.cursor and text.startswith(word, start):
            cursor, matched = start + len(word), self.matched + len(piece)
        elif _WORDLIKE.search(word):
            cursor, matched = self._find(tail.rstrip(), len(word))
        else:
            cursor = self.cursor if self.matched >= _TRUSTED or not word else self.anchor
            return self._replace(tail=self.tail.rstrip() + b" ", cursor=cursor, markup=token)
        anchor = cursor if matched >= _TRUSTED else self.anchor
        return type(self)(self.tokenizer, text, tail[-_SUFFIXES[0] :], cursor, matched, anchor)

    def _find(self, tail: bytes, shortest: int) -> tuple[int, int]:
        """The end and the length of the longest suffix, at its first place from the anchor on."""
        for length in *(n for n in _SUFFIXES if shortest < n <= len(tail)), shortest:
            for start in max(0, self.anchor - length), 0:
                if (at := self.text.find(tail[-length:], start)) >= 0:
                    return at + length, length
        return self.anchor, 0
