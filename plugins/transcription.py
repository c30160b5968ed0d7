"""How a family is asked for a page's text, and how what it writes becomes plain Markdown."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from processing.markdown import PICTURE

from .latex_tables import with_markdown_tables

_WRAPPER = re.compile(r"\A```(?:markdown|md)[ \t]*\n(.*?)(?:\n?```)?\Z", re.S)
_CODE = re.compile(r"(^```.*?(?:^```$|\Z)|(?<![`\\])`[^`\n]+`(?!`))", re.S | re.M)
# Any other tag is the document's own text, which a viewer must not act on.
_FOREIGN_TAG = re.compile(
    r"""(?<!\\)((?:\\\\)*)<(?=[a-z/!?])(?!
        !--\ image\ --> | /?(?:table|thead|tbody|tr|br|su[bp]|[biu])\ ?/?>
        | /?t[dh](?:\ (?:col|row)span="?\d+"?)*> )""",
    re.I | re.VERBOSE,
)
_POSITION = re.compile(r"(?<=<!-- )(\w+) \([\d,\s]*\)(?= -->)")


class Transcript(NamedTuple):
    markdown: str
    margins: tuple[str, ...] = ()  # running heads and feet, which would break up the text


@dataclass(frozen=True)
class Transcription:
    """For a model that writes Markdown when it is asked to."""

    budget: int = 1024  # the picture tokens at which it can read a page
    prompt: str = (
        "Transcribe this page as Markdown, with its tables as Markdown tables. "
        "Write all of its text in reading order, and nothing else."
    )

    def without_positions(self, written: str) -> str:
        """Coordinates change on every turn of a loop, and would hide it."""
        return written

    def read(self, written: str) -> Transcript:
        """From `without_positions` of an answer, which may have been cut short anywhere."""
        parts = _CODE.split(_WRAPPER.sub(r"\1", written.strip()))
        parts[::2] = [_FOREIGN_TAG.sub(r"\1\\<", self.tidy(part)) for part in parts[::2]]
        text = "".join(parts).strip()
        is_open = len(re.findall("^```", text, re.M)) % 2  # the next page would be code too
        return Transcript(f"{text}\n```" if is_open else text)

    def tidy(self, prose: str) -> str:
        """Of all that is not code."""
        return re.sub(r"\n{3,}", "\n\n", with_markdown_tables(prose))


@dataclass(frozen=True)
class QwenMarkdown(Transcription):
    """Markdown with its tables in LaTeX, and a comment for the box of each table and picture."""

    prompt: str = "qwenvl markdown"

    def without_positions(self, written: str) -> str:
        return _POSITION.sub(r"\1", written)

    def tidy(self, prose: str) -> str:
        prose = re.sub(r"<!-- (?!Image )\w+ -->\n?", "", prose)
        return super().tidy(prose.replace("<!-- Image -->", PICTURE))
