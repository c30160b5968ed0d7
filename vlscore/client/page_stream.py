"""Reads an endpoint's stream of pages, which `wire/pages_stream.py` writes."""

from collections.abc import Generator, Iterable
from typing import Any

from processing.errors import StartupError

from ..contract.reply import Reply
from ..contract.request import Delta, PartialText
from ..wire.scoring_reply import joined
from .failures import MANY_TRIES, Transient, refusal_in, retried_if_curable


def read_pages(events: Iterable[dict[str, Any]], form: str | None) -> Generator[Delta, None, Reply]:
    """Yields each partial text, and returns the reply. `form` is the request's `convert`."""
    pages = []
    for event in events:
        match event:
            case {"file": int(file), "page": int(page), "partial_text": str(text)}:
                yield Delta(partial=PartialText(file, page, text))
            case {"page": _}:
                pages.append(event)
            case _ if refusal := refusal_in(event):
                raise retried_if_curable(refusal)
            case {"next_pages": _}:
                reply = Reply.model_validate(event | {"pages": pages})
                reply.images = [image for page in reply.pages for image in page.images]
                if form:
                    reply.result = joined(reply.pages, form)
                return reply
    final = StartupError("The endpoint's answer broke off. Ask again.")
    raise Transient("broke off its answer", MANY_TRIES, final)
