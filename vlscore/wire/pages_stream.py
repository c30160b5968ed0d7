"""An `each_page` reply as server-sent events: each page as it ends, and then the rest."""

import time
from collections.abc import Iterator

from ..service.each_page import PagedCall
from .chat_reply import KEEP_ALIVE, KEEP_ALIVE_SECONDS, event
from .scoring_reply import page_reply, scoring_reply

_ALREADY_SENT = ("pages", "result", "images")


def page_events(call: PagedCall, model: str, named: bool) -> Iterator[str]:
    """Every event but the last, `DONE`."""
    last_sent = -float(KEEP_ALIVE_SECONDS)  # so that the headers go out at once
    for page in call.pages():
        for file, number, text in call.partial_texts():
            yield event({"file": file, "page": number, "partial_text": text})
        if page or time.monotonic() - last_sent > KEEP_ALIVE_SECONDS:
            yield event(page_reply(page, model, named).as_json()) if page else KEEP_ALIVE
            last_sent = time.monotonic()
    reply = scoring_reply(call.outcome(), model, named).as_json()
    yield event({name: value for name, value in reply.items() if name not in _ALREADY_SENT})
