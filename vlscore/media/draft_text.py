"""The text of a request's pages, for speculative decoding to draft from."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from processing.errors import RequestError
from processing.pdf.rendering import is_pdf

from ..contract.request import Classify, Convert, Extract, Question
from ..contract.settings import Settings
from .allowance import Allowance
from .visuals import Fitted
from .workers.pool import Pool
from .workers.reader import FileReader

_SECONDS = 1.0  # for reading it: drafts only save time, so they may take little
_CHARACTERS_A_PAGE = 12_000


def draft_text(media: Fitted, workers: Pool, settings: Settings, allowance: Allowance) -> str:
    """Text that cannot be read in time is left out, since the answer does not depend on it."""
    questions = media.pages.request.questions.values()
    if all(isinstance(question.task, Classify) for question in questions):
        return ""  # labels are scored, and not written
    soon = min(allowance.deadline, time.monotonic() + _SECONDS)
    reader = FileReader(workers, settings, allowance._replace(deadline=soon))
    read = _page_texts if any(map(needs_pages, questions)) else _stored_texts
    texts = []
    with suppress(RequestError):
        for text in read(media, reader):
            texts.append(text)
    return "\n".join(texts)


def needs_pages(question: Question) -> bool:
    """Whether its answer is checked against the pages' words, which are then read in any case."""
    task = question.task
    return isinstance(task, Convert) or (isinstance(task, Extract) and task.as_printed)


def _page_texts(media: Fitted, reader: FileReader) -> Iterator[str]:
    pages = media.pages.through(reader)
    for file, picture, _ in media.pictures():
        if page := pages.page(file, picture):
            # Hidden words will do, since the model checks every draft.
            yield "\n".join(line.text for line in page.lines)[:_CHARACTERS_A_PAGE]


def _stored_texts(media: Fitted, reader: FileReader) -> Iterator[str]:
    """Far quicker than the pages, as nothing is drawn to tell what is visible."""
    for file, group in groupby(media.pictures(), lambda row: row[0]):
        if is_pdf((upload := media.uploads[file]).data):
            numbers = [picture.page for _, picture, _ in group]
            limit = _CHARACTERS_A_PAGE * len(numbers)
            yield reader.stored_text(upload, numbers, limit, media.worker_bytes())
