"""Tokens to text, split into reasoning, content and tool calls, and released only when it is safe.

No delta holds half a character, part of a stop string or part of a marker.
"""

import codecs
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from plugins.markup import Markers

from ..contract.request import Delta, Logprob, ToolCall
from .fence import Unfencer

Channel = Literal["reasoning", "content", "call", "stopped"]


class OutputParser:
    """The reader of one answer's tokens. It gives deltas, and gathers the whole text."""

    def __init__(
        self,
        stops: Sequence[str] = (),
        thinking: Markers | None = None,
        in_reasoning: bool = False,
        calls: Markers | None = None,
        parse_call: Callable[[str], ToolCall | None] = lambda text: None,
        unfencer: Unfencer | None = None,
    ) -> None:
        self._unfencer = unfencer
        self._stops, self._thinking, self._calls, self._parse_call = (
            stops,
            thinking,
            calls,
            parse_call,
        )
        self.channel: Channel = "reasoning" if in_reasoning else "content"
        self.content = self.reasoning = ""
        self.calls: list[ToolCall] = []
        self.logprobs: list[Logprob] = []  # of the content's tokens
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held, self._passed = "", 0  # text not yet released, and how much came before it
        self._tokens: deque[tuple[int, Logprob]] = deque()  # not yet released, with their ends

    def add(self, token: Logprob) -> list[Delta]:
        if self._unfencer and self._is_content(token.piece):
            if not (piece := self._unfencer.strip(token.piece)):
                return []
            token = token._replace(piece=piece)
        self._held += self._decoder.decode(token.piece)
        self._tokens.append((self._passed + len(self._held), token))
        return list(self._release(final=False))

    def finish(self) -> list[Delta]:
        self._held += self._decoder.decode(b"", final=True)
        return list(self._release(final=True))

    def _is_content(self, piece: bytes) -> bool:
        """Whether a token of a JSON answer is content. Only a marker can begin with `<`."""
        start = (self.content[:1] or self._held).encode() + piece
        return self.channel == "content" and not start.lstrip().startswith(b"<")

    def _watched(self) -> dict[str, Channel]:
        """The strings that end the present channel, and what follows each."""
        if self.channel == "reasoning" and self._thinking:
            return {self._thinking.close: "content"}
        if self.channel == "call" and self._calls:
            return {self._calls.close: "content"}
        watched: dict[str, Channel] = dict.fromkeys(self._stops, "stopped")
        if self._thinking and not (self.content or self.reasoning):
            watched[self._thinking.open + self._thinking.label] = "reasoning"
        if self._calls:
            watched[self._calls.open] = "call"
        return watched

    def _release(self, final: bool) -> Iterator[Delta]:
        while self.channel != "stopped":
            held, watched = self._held, self._watched()
            hits = [(held.find(marker), marker) for marker in watched if marker in held]
            if not hits:
                if final:
                    yield from self._pass(len(held), whole=False)
                elif self.channel != "call":
                    # White space waits too, since an answer ends without it.
                    yield from self._pass(len(held[: _first_doubt(held, watched)].rstrip()))
                return
            start, marker = min(hits)
            yield from self._pass(start)
            self._take(len(marker))
            self.channel = watched[marker]

    def _take(self, count: int) -> tuple[str, list[Logprob]]:
        text, self._held, self._passed = (
            self._held[:count],
            self._held[count:],
            self._passed + count,
        )
        tokens = []
        while self._tokens and self._tokens[0][0] <= self._passed:
            tokens.append(self._tokens.popleft()[1])
        return text, tokens

    def _pass(self, count: int, whole: bool = True) -> Iterator[Delta]:
        text, tokens = self._take(count)
        if self.channel == "call":
            if whole and (call := self._parse_call(text)):
                self.calls.append(call)
                yield Delta(call=call)
        elif self.channel == "reasoning":
            if text := text.rstrip() if self.reasoning else text.strip():
                self.reasoning += text
                yield Delta(reasoning=text)
        else:
            text = text.rstrip() if self.content else text.strip()
            self.content += text
            self.logprobs += tokens
            if text or tokens:
                yield Delta(content=text, logprobs=tokens)


def _first_doubt(text: str, markers: Sequence[str] | dict[str, Channel]) -> int:
    """Where the end of `text` might be the start of a marker."""
    earliest = max(0, len(text) - max(map(len, markers), default=0))
    starts = range(earliest, len(text))
    return next((n for n in starts if any(m.startswith(text[n:]) for m in markers)), len(text))
