"""Takes the key out of what an endpoint sends, since a gateway may quote a request's headers."""

import html
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

_MARK = "[key]"
_PIECE = 16  # characters of a secret that give it away, as in a quotation that was cut short
_SHORTEST = 8
_WORD_CHARACTERS = "\0" + "".join(map(chr, range(ord("!"), ord("~") + 1)))
_WORD = re.compile(rf"[\0!-~]{{{_SHORTEST},}}")
_ESCAPE = re.compile(r"\\+(?:u00|x)([0-9a-fA-F]{2})")
_MOST_LAYERS = 4  # of escaping, such as a URL in JSON in JSON


class Redactor:
    """Replaces each word that holds a piece of a secret: plain, escaped, in base64 or in hex."""

    def __init__(self, secrets: Iterable[str]) -> None:
        # A word such as "anything" stands in for a key where none is needed, and documents hold it.
        real = [s for s in secrets if len(s) >= (_PIECE if s.isalpha() else _SHORTEST)]
        forms = [form for secret in real for form in _forms(secret)]
        self._size = min([_PIECE, *map(len, forms)])
        self._pieces = {piece for form in forms for piece in self._pieces_of(form)}

    def text(self, text: str) -> str:
        return _WORD.sub(self._word, text) if self._pieces else text

    def json(self, value: Any) -> Any:
        """A decoded JSON value, with every name and string redacted."""
        match value:
            case str():
                return self.text(value)
            case list():
                return [self.json(item) for item in value]
            case dict():
                return {self.text(name): self.json(item) for name, item in value.items()}
        return value

    def split(self, text: str) -> tuple[str, str]:
        """A growing text's redacted start, and its last word, which may yet become a secret."""
        end = len(text.rstrip(_WORD_CHARACTERS)) if self._pieces else len(text)
        return self.text(text[:end]), text[end:]

    def _word(self, word: re.Match[str]) -> str:
        is_safe = self._pieces.isdisjoint(self._pieces_of(_unescaped(word[0])))
        return word[0] if is_safe else _MARK

    def _pieces_of(self, text: str) -> Iterator[str]:
        return (text[at : at + self._size] for at in range(len(text) - self._size + 1))


def _forms(secret: str) -> Iterator[str]:
    data = secret.encode()
    yield from (_unescaped(secret), data.hex(), data.hex().upper())
    for start in range(3):  # base64 takes three bytes at a time, wherever the secret begins
        whole = data[start:][: (len(data) - start) // 3 * 3]
        yield from (b64encode(whole).decode(), b64encode(whole, b"-_").decode())


def _unescaped(word: str) -> str:
    """The word without the escapes of JSON, Python, URLs and HTML, or the zeros of UTF-16."""
    for _ in range(_MOST_LAYERS):
        word = html.unescape(unquote(_ESCAPE.sub(lambda code: chr(int(code[1], 16)), word)))
    return re.sub(r"[\\\0\ufffd]", "", word)
