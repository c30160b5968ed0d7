"""The ways in which `vlscore convert` writes a converted document to its file."""

import json
from typing import Literal, NamedTuple

from processing.markdown import remark

from ..chunking.chunks import USUAL_CHARACTERS, chunks_of
from ..contract.reply import Reply
from ..wire.scoring_reply import joined

To = Literal["markdown", "text", "chunks"]
_SUFFIXES = {"markdown": ".md", "text": ".txt", "chunks": ".jsonl"}


class OutputFormat(NamedTuple):
    """The options that shape a document's file. Changing them repeats no saved page."""

    to: To = "markdown"
    page_marks: bool = False
    max_characters: int | None = None  # of a chunk

    @property
    def form(self) -> str:
        """The request's `convert`."""
        return "text" if self.to == "text" else "markdown"

    @property
    def suffix(self) -> str:
        return _SUFFIXES[self.to]

    def text(self, reply: Reply, file: str) -> str:
        """The content of the file for a document of that name."""
        if self.to == "chunks":
            chunks = chunks_of(reply.pages, file, self.max_characters or USUAL_CHARACTERS)
            return "".join(f"{json.dumps(chunk.model_dump())}\n" for chunk in chunks)
        if not self.page_marks:
            return f"{reply.result}\n"
        texts = (
            text
            for page in reply.pages
            for text in (remark(f"Page {page.page}", self.form), joined([page], self.form))
        )
        return "\n\n".join(filter(None, texts)) + "\n"
