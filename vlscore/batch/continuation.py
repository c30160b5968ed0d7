"""Finishing a preset's file that an endpoint could not read within one request's deadline."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from processing.errors import RequestError
from processing.pages import Pages

from ..contract.reply import Reply, Subdocument, Usage
from ..invoices.documents import file_reply, is_unread
from ..invoices.long_invoice import LINES, with_lines
from ..wire.scoring import ScoringRequest


def finished(request: ScoringRequest, ask: Callable[[ScoringRequest], Reply]) -> Reply:
    """The request's reply, with what its deadline left unread asked for in further requests.

    If one of those fails, the reply keeps what was read, and still says what is missing.
    """
    first = ask(request)
    if not (request.preset and (first.next_pages or any(map(_is_unfinished, first.documents)))):
        return first
    documents, replies = _documents(first, []), [first]

    def ask_more(**changes: object) -> Reply:
        replies.append(ask(request.model_copy(update=changes)))
        return replies[-1]

    columns = [name for name in request.fields or [LINES] if name.startswith(LINES)]
    at = 0
    with suppress(RequestError):
        while at < len(documents):
            document = documents[at]
            if is_unread(document):
                spelled = Pages.spelling([(0, page) for page in document.pages], name_files=False)
                documents[at:] = _documents(ask_more(pages=spelled), document.pages)
                if is_unread(documents[at]):  # it would be asked for ever
                    break
            elif document.next_pages:
                more = ask_more(pages=document.next_pages, fields=columns, each_page=True)
                if not more.pages:
                    break
                documents[at] = _with_more_lines(document, more)
            else:
                at += 1
    return _whole(documents, replies)


def _is_unfinished(document: Subdocument) -> bool:
    return bool(document.next_pages) or is_unread(document)


def _documents(reply: Reply, pages: list[int]) -> list[Subdocument]:
    """The reply's documents. It is itself the only one, of these `pages`, if it names none."""
    own = Subdocument.model_fields.keys() - {"pages"} | {"origin"}
    return [*reply.documents] or [
        Subdocument(pages=pages, **reply.model_dump(exclude_unset=True, include=own))
    ]


def _with_more_lines(document: Subdocument, more: Reply) -> Subdocument:
    pages = [(page.page, page) for page in more.pages]
    whole = with_lines(document.as_reply(), pages, more.next_pages)
    return _documents(whole, document.pages)[0]


def _whole(documents: list[Subdocument], replies: list[Reply]) -> Reply:
    reply, first, usage = file_reply(documents), replies[0], Counter[str]()
    for each in replies:
        usage.update(each.usage.as_json())
    images = {image.page: image for each in replies for image in each.images}
    reply.result = json.dumps(reply.data, ensure_ascii=False)
    reply.model, reply.usage = first.model, Usage(**usage)
    reply.images = [images[page] for page in sorted(images)]
    if first.timings:
        total_ms = sum(each.timings.total_ms for each in replies if each.timings)
        reply.timings = first.timings.model_copy(update={"total_ms": total_ms})
    return reply
