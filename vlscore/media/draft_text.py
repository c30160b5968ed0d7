"""The text of a request's PDF pages, for speculative decoding to draft from."""

import time
from contextlib import suppress
from itertools import groupby

from processing.errors import RequestError
from processing.pdf.rendering import is_pdf

from ..contract.settings import Settings
from .visuals import Fitted
from .workers.pool import Pool
from .workers.reader import FileReader
from .workers.supervisor import Terms

_SECONDS = 1.0  # for reading it: drafts only save time, so they may take little
_CHARACTERS_A_PAGE = 12_000


def draft_text(media: Fitted, workers: Pool, settings: Settings, terms: Terms) -> str:
    """Text that cannot be read is left out, since the answer does not depend on it."""
    soon = min(terms.deadline, time.monotonic() + _SECONDS)
    texts, reader = [], FileReader(workers, settings, terms._replace(deadline=soon))
    with suppress(RequestError):
        for index, group in groupby(media.pictures(), lambda row: row[0]):
            if is_pdf((upload := media.uploads[index]).data):
                pages = [picture.page for _, picture, _ in group]
                limit = _CHARACTERS_A_PAGE * len(pages)
                texts.append(reader.stored_text(upload, pages, limit, media.worker_bytes()))
    return "\n".join(texts)
