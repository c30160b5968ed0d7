"""A client with no model, whose answers say which file and which page they were read from."""

import re

from processing.errors import StartupError
from vlscore.client.base import Client
from vlscore.contract.reply import Reply
from vlscore.contract.settings import Settings

from ..support.commands import merge
from ..support.pdfs import one_page


def pdf(tag, pages=1):
    """The same bytes for the same tag, which a comment at its end holds."""
    if pages not in _BLANK:
        _BLANK[pages] = merge([one_page()] * pages)
    return _BLANK[pages] + f"%tag {tag}\n".encode()


_BLANK = {}


def reply_to(data, pages, model="m"):
    tag = found[1].decode() if (found := re.search(rb"%tag (.*)", data)) else "new"
    reply = {"result": tag, "finish_reason": "stop", "model": model}
    if pages is None:
        return reply
    return {
        "model": model,
        "pages": [reply | {"page": int(n), "result": f"{tag} page {n}"} for n in pages.split(",")],
    }


class StandIn(Client):
    def __init__(self, answers=10**9, model="m", url=None, rewrite=lambda reply: reply):
        """It breaks off the run after so many `answers`."""
        super().__init__(Settings(), 1)
        self.asked, self.url = [], url
        self._answers, self._model, self._rewrite = answers, model, rewrite

    def __exit__(self, *_):
        pass

    def origin(self):
        return ["weights", {}]

    def stream(self, request, uploads):
        yield self.answer(request, uploads)

    def answer(self, request, uploads, stop=None):
        if len(self.asked) >= self._answers:
            raise StartupError("The run broke off.")
        by_page = request.convert or request.each_page
        reply = reply_to(uploads[0].data, request.pages if by_page else None, self._model)
        self.asked += [answer["result"] for answer in reply.get("pages", [reply])]
        return Reply.model_validate(self._rewrite(reply))
