"""`partial_text`: what the model has written of a page that has not yet ended."""

import time

from plugins.transcription import Transcription
from processing.markdown import write

from ..contract.request import Convert

_SECONDS_BETWEEN = 0.5  # each report parses and sends the page's whole text


class PageInProgress:
    """A page's text so far. The page's thread adds to it, and the request's thread reports it."""

    def __init__(self, transcription: Transcription, convert: Convert | None) -> None:
        self._transcription, self._convert = transcription, convert
        self._written = self._reported = ""
        self._due = 0.0

    def add(self, text: str) -> None:
        self._written += text

    def news(self) -> str:
        """The whole text so far, or nothing if it was just reported or has not grown since."""
        if self._written == self._reported or time.monotonic() < self._due:
            return ""
        self._reported, self._due = self._written, time.monotonic() + _SECONDS_BETWEEN
        if not self._convert:
            return self._reported
        return write(self._transcription.parse(self._reported).blocks, self._convert.form)
