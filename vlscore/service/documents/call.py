"""A preset's request of several pages, as ordinary requests for each document among them.

A short document is one such request. A long one has one for its head, and `each_page` for its
lines. What the deadline leaves unread is named in the reply, so that a caller can ask for it.
"""

import hashlib
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar

from processing.errors import RequestError
from processing.pages import Pages

from ...contract.reply import Reply, ReplyWarning, Subdocument
from ...contract.request import Delta, Extract, Outcome, PageOutcome, Request
from ...engine.cache_scope import CacheScope
from ...invoices.long_invoice import LINES, with_lines
from ...invoices.presets import field_names, preset_schema
from ...media.allowance import Allowance
from ...media.page_reader import PageReader
from ...media.workers.reader import FileReader
from ..admission import Ticket
from ..call import Call
from ..each_page import MOST_CACHED, PagedCall, Place, places_of
from ..launch import Launch
from ..runtime import Runtime
from .outcome import answer_in, outcome_of, subdocument, unread
from .page_groups import PageGroup, PageGroups, chosen

T = TypeVar("T")
Work: TypeAlias = Generator[Delta, None, T]  # an empty delta marks time passing

_MOST_PAGES_AT_ONCE = 3
_MOST_ROWS_AT_ONCE = 40  # with an amount. More would crowd the context
_ROW_TOKENS = 70
_SHARE = 0.5  # of the deadline: for finding the first document's end, and for one answer's lines
_RETRY_SECONDS = 0.5
_TOO_MUCH = "context_length_exceeded", "too_large"
_LATE = "deadline_too_short", "overloaded"


def pages_to_split(runtime: Runtime, request: Request, allowance: Allowance) -> list[Place]:
    """The chosen pages, if there are several and the model is asked only for a preset."""
    question = None if request.named else request.questions[""]
    if not (question and question.fields.preset and isinstance(question.task, Extract)):
        return []
    if question.task.e_invoice or any(upload.is_video for upload in request.uploads):
        return []
    places = places_of(request, FileReader(runtime.workers, runtime.settings, allowance))
    # The ordinary request refuses a file that does not open.
    return places if len(places) > 1 and not any(place.error for place in places) else []


class DocumentsCall:
    """An admitted request, whose documents are read one after another on its own thread."""

    def __init__(
        self,
        runtime: Runtime,
        request: Request,
        places: Sequence[Place],
        ticket: Ticket,
        gone: Callable[[], bool],
    ) -> None:
        self._runtime, self._places, self._ticket, self._gone = runtime, places, ticket, gone
        uploads = [u._replace(digest=hashlib.sha256(u.data).digest()) for u in request.uploads]
        self._request = request = replace(request, uploads=uploads)
        self._allowance = allowance = ticket.allowance(request, gone)
        reader = FileReader(runtime.workers, runtime.settings, allowance)
        self._pages = PageReader(request, reader, runtime.ocr)
        self._scope = CacheScope.of(request.fields.prompt_cache_key, has_many_jobs=True)
        self._documents: list[Subdocument] = []
        self._outcomes: list[Outcome] = []  # of the ordinary requests
        self._running: Call | PagedCall | None = None
        self._work = self._read_all()

    def deltas(self) -> Iterator[Delta]:
        """The first document's text, which is the reply's `result`."""
        return self._work

    def cancel(self) -> None:
        if self._running:
            self._running.cancel()

    def outcome(self) -> Outcome:
        """The whole outcome, after waiting for whatever has not been taken from `deltas`."""
        for _ in self._work:
            pass
        return self.so_far()

    def so_far(self) -> Outcome:
        return outcome_of(self._documents, self._outcomes, self._ticket.arrived)

    def _read_all(self) -> Work[None]:
        runtime, allowance = self._runtime, self._allowance
        soon = allowance.arrived + _SHARE * self._request.deadline_ms / 1000
        hurried = FileReader(runtime.workers, runtime.settings, allowance._replace(deadline=soon))
        groups = PageGroups(self._places, self._pages)
        done, quickest, has_files = 0, float("inf"), len(self._request.uploads) > 1
        while groups.has_more:
            began, is_first = time.monotonic(), not self._documents
            try:
                if not is_first and began + quickest > allowance.deadline:
                    break
                # The first document must be answered, even if its end is not found in time.
                take = partial(groups.take, hurried if is_first else None)
                group = yield from self._patiently(take)
                reply = yield from self._read(group, is_alone=is_first and not groups.has_more)
            except RequestError as error:
                if is_first or error.code not in _LATE:
                    raise
                break
            if not is_first and reply.finish_reason == "deadline" and not reply.next_pages:
                break  # it is better read whole by the next request
            doubts = [ReplyWarning(code="split_uncertain", message=each) for each in group.doubts]
            reply.warnings = [*reply.warnings, *doubts]
            self._documents.append(subdocument(reply, group.places, has_files))
            for place in group.places:
                self._pages.forget(place.file, place.page)
            done += len(group.places)
            if reply.finish_reason == "deadline":
                break
            quickest = min(quickest, time.monotonic() - began)
        if rest := self._places[done:]:
            self._documents.append(unread(rest, has_files))

    def _read(self, group: PageGroup, is_alone: bool) -> Work[Reply]:
        """One document's answer. Among several, one whose pages are at fault fails alone."""
        try:
            return (yield from self._read_whole_or_by_page(group))
        except RequestError as error:
            is_pages_own = any(error.param == upload.param for upload in self._request.uploads)
            is_requests = not self._outcomes and not is_pages_own
            if is_alone or is_requests or error.code in _LATE or self._runtime.engine.is_shut_down:
                raise
            return Reply.of_error(error)

    def _read_whole_or_by_page(self, group: PageGroup) -> Work[Reply]:
        task = self._request.questions[""].task
        assert isinstance(task, Extract)
        names = field_names(task.schema)
        columns = [name for name in names if name.startswith(LINES)]
        places = group.places if len(group.places) <= _MOST_PAGES_AT_ONCE else group.printed()
        rows = sum(cues.priced_rows for cues in group.cues) if columns else 0
        if len(places) == 1 or (len(places) <= _MOST_PAGES_AT_ONCE and self._are_few(rows)):
            try:
                return (yield from self._ask(places, names, is_streamed=not self._documents))
            except RequestError as error:
                if len(places) == 1 or error.code not in _TOO_MUCH:
                    raise

        reply = Reply(data={})
        reply.origin = "model"
        if head := [name for name in names if name not in columns]:
            reply = yield from self._ask(group.head(), head)
        if columns and reply.data is not None:
            reply = yield from self._add_lines(reply, group.with_amounts(), columns)
        if not self._documents:
            yield Delta(reply.result or "")
        return reply

    def _are_few(self, rows: int) -> bool:
        """Whether one answer can hold so many lines. One that is cut short cannot be continued."""
        seconds = rows * _ROW_TOKENS * self._runtime.engine.costs.decode.seconds_each
        return rows <= _MOST_ROWS_AT_ONCE and seconds <= _SHARE * self._request.deadline_ms / 1000

    def _ask(self, places: list[Place], names: list[str], is_streamed: bool = False) -> Work[Reply]:
        """The answer of one ordinary request."""
        request = self._narrowed(places, names)

        def attempt() -> Work[Outcome]:
            with self._runtime.admission.enter_page(self._ticket) as ticket:
                allowance = ticket.allowance(request, self._gone)
                launch = Launch(self._runtime, request, allowance, self._pages, self._scope)
                self._running = call = launch.start(
                    ticket, self._gone, may_wait=bool(self._outcomes)
                )
                try:
                    for delta in call.deltas():
                        yield delta if is_streamed else Delta()
                finally:
                    call.cancel()
                return call.outcome()

        outcome = yield from self._patiently(attempt)
        reply = answer_in(outcome)
        self._outcomes.append(outcome)
        return reply

    def _add_lines(self, head: Reply, places: list[Place], columns: list[str]) -> Work[Reply]:
        request, pages = self._narrowed(places, columns), dict[Place, Reply]()

        def attempt() -> Work[None]:
            call = PagedCall(self._runtime, request, self._ticket, self._gone, self._pages)
            self._running = call
            with closing(call.pages()) as ended:
                for page in ended:
                    if page and self._outcomes and _met_the_deadline(page):
                        break
                    if page:
                        pages[places[len(pages)]] = self._page_reply(page.outcome)
                    yield Delta()

        try:
            yield from self._patiently(attempt)
        except RequestError as error:
            if error.code not in _LATE or not self._outcomes:
                raise
        rest = [place[:2] for place in places[len(pages) :]]
        spelled = Pages.spelling(rest, name_files=len(request.uploads) > 1)
        return with_lines(head, [(p.page, reply) for p, reply in pages.items()], spelled or None)

    def _page_reply(self, outcome: Outcome | RequestError) -> Reply:
        if isinstance(outcome, RequestError):
            return Reply.of_error(outcome)
        self._outcomes.append(outcome)
        try:
            return answer_in(outcome)
        except RequestError as error:
            return Reply.of_error(error)

    def _narrowed(self, places: list[Place], names: list[str]) -> Request:
        """The request for only these pages and fields."""
        request, question = self._request, self._request.questions[""]
        assert isinstance(question.task, Extract)
        assert question.fields.preset
        task = question.task._replace(schema=preset_schema(question.fields.preset, names))
        return replace(
            request,
            questions={"": replace(question, task=task)},
            pages=chosen(places),
            # Later pages are better left to the next request than shrunk.
            min_image_tokens=None if self._outcomes else request.min_image_tokens,
            cacheable=len(self._places) <= MOST_CACHED,
        )

    def _patiently(self, attempt: Callable[[], Work[T]]) -> Work[T]:
        """Wait for room rather than lose what has been read. Before that, a refusal is quick."""
        while True:
            try:
                return (yield from attempt())
            except RequestError as error:
                is_late = time.monotonic() + _RETRY_SECONDS > self._allowance.deadline
                may_wait = self._outcomes and not (is_late or self._runtime.engine.is_shut_down)
                if error.code != "overloaded" or not may_wait:
                    raise
            self._allowance.check()
            yield Delta()
            time.sleep(_RETRY_SECONDS)


def _met_the_deadline(page: PageOutcome) -> bool:
    if isinstance(page.outcome, RequestError):
        return page.outcome.code in _LATE
    return any(answer.finish_reason == "deadline" for answer in page.answers())
