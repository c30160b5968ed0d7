"""How a family is asked for a page's text, and how what it writes becomes blocks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from processing.markdown import PICTURE
from processing.page import Block

from .parsers.markdown import parse_markdown

_LEAKED_THINK = re.compile(r"\A\s*</think>")
_WRAPPER = re.compile(r"\A```(?:markdown|md)[ \t]*\n(.*?)(?:\n?```)?\Z", re.S)
_POSITION = re.compile(r"(?<=<!-- )(\w+) \([\d,\s]*\)(?= -->)")
# The comment on a table or a picture, or one that the answer's end has cut short.
_LABEL = re.compile(r"<!-- (?:([A-Z][a-z]+) -->|[A-Z][a-z]*(?: \([\d,\s]*\)?)?(?: -{0,2})?\Z)")


class Transcript(NamedTuple):
    """A page as Markdown, which may hold HTML, LaTeX tables and formulas."""

    markdown: str
    margins: tuple[str, ...] = ()  # running heads and feet, which would break up the text


class ParsedPage(NamedTuple):
    """A page as blocks. A parser gives any box in shares of the picture's width and height."""

    blocks: list[Block]
    margins: tuple[str, ...] = ()


@dataclass(frozen=True)
class Transcription:
    """How `convert` prompts a model and reads its Markdown. A subclass reads another markup."""

    budget: int = 1024  # the picture tokens at which it can read a page
    prompt: str = (  # empty for the picture alone
        "Transcribe this page as Markdown, with its tables as Markdown tables. "
        "Write all of its text in reading order, and nothing else."
    )
    max_tokens: int = 6000  # of a page; a dense table in Markdown takes about 3,000
    # Variables of the chat template, for every request. A request's own `thinking` overrides them.
    template_options: Mapping[str, Any] = field(default_factory=dict)

    def without_positions(self, written: str) -> str:
        """The answer without its coordinates, which change on each turn of a loop and hide it."""
        return written

    def read(self, written: str) -> Transcript:
        """The Markdown in `without_positions` of an answer. Only `parse` calls this."""
        return Transcript(_WRAPPER.sub(r"\1", _LEAKED_THINK.sub("", written).strip()))

    def parse(self, written: str) -> ParsedPage:
        """The blocks of an answer, which may have been cut short anywhere."""
        markdown, margins = self.read(self.without_positions(written))
        return ParsedPage(parse_markdown(markdown), margins)


@dataclass(frozen=True)
class QwenMarkdown(Transcription):
    """Markdown with its tables in LaTeX, and a comment for the box of each table and picture."""

    prompt: str = "qwenvl markdown"

    def without_positions(self, written: str) -> str:
        return _POSITION.sub(r"\1", written)

    def read(self, written: str) -> Transcript:
        markdown = super().read(written).markdown
        return Transcript(_LABEL.sub(lambda label: PICTURE * (label[1] == "Image"), markdown))
