"""`each_page`: a document as a moving window of ordinary requests, one for each page.

Pages are given back in order and with no gap, so a caller only appends what each reply holds.
"""

import hashlib
import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import NamedTuple

from processing.errors import RequestError
from processing.pages import MOST_PAGES, Pages

from ..contract.request import (
    Answer,
    Delta,
    Outcome,
    PageOutcome,
    Paging,
    PartialText,
    Request,
    Timings,
)
from ..engine.cache_scope import CacheScope
from ..engine.faults import log_fault
from ..media.page_reader import PageReader
from ..media.workers.reader import FileReader
from ..tasks.converted_page import text_layer_answer
from .admission import Ticket
from .call import Call, ClientGone
from .launch import Launch
from .pace import Pace
from .partial_text import PageInProgress
from .runtime import Runtime

_MOST_AHEAD = 64  # pages that have begun, and wait for an earlier one
MOST_CACHED = 8  # pages of a document; a longer one would only push others out of the caches
_POLL_SECONDS = 0.1


class Place(NamedTuple):
    """A chosen page of one of the request's files."""

    file: int
    page: int
    page_count: int
    error: RequestError | None = None  # of a file that does not open


class _Begun(NamedTuple):
    """A page in the window. One that needs no model has no call and no ticket."""

    place: Place
    future: Future[Outcome | RequestError]
    call: Call | None = None
    ticket: Ticket | None = None
    progress: PageInProgress | None = None


def places_of(request: Request, reader: FileReader) -> list[Place]:
    """The chosen pages of every file. A lone page beside a document ignores `pages`."""
    places, uploads = [], request.uploads
    for file, pages in request.pages.by_file(len(uploads)).items():
        try:
            count = reader.count_pages(uploads[file])
        except RequestError as error:
            if len(uploads) == 1 or error.code not in ("invalid_image", "too_large"):
                raise
            places.append(Place(file, 1, 1, error))
            continue
        is_beside = count == 1 and len(uploads) > 1
        numbers = [1] if is_beside else pages.of(count, MOST_PAGES, uploads[file].param)
        places += [Place(file, number, count) for number in numbers]
    return places


class PagedCall:
    """An admitted `each_page` request, with a `Call` for each page that is under way.

    The request's thread admits and decodes the pages, and each is then followed on its own thread.
    """

    def __init__(
        self,
        runtime: Runtime,
        request: Request,
        ticket: Ticket,
        gone: Callable[[], bool],
        pages: PageReader | None = None,
    ) -> None:
        """Start the first page, and so raise any error that would refuse every page.

        `pages` holds any words that have been read already.
        """
        self._runtime, self._ticket, self._gone = runtime, ticket, gone
        allowance = ticket.allowance(request, gone)
        self._deadline = allowance.deadline
        reader = FileReader(runtime.workers, runtime.settings, allowance)
        self._places = places_of(request, reader)
        self._convert = convert = request.convert
        if convert and request.fields.max_image_tokens is None:
            budget = runtime.text_processor.plugin.transcription.budget
            request = replace(request, max_image_tokens=max(budget, request.min_image_tokens or 0))
        uploads = [u._replace(digest=hashlib.sha256(u.data).digest()) for u in request.uploads]
        self._request = replace(request, uploads=uploads, each_page=False)
        self._pages = pages or PageReader(self._request, reader, runtime.ocr)
        self._scope = CacheScope.of(request.fields.prompt_cache_key, has_many_jobs=True)

        self._pace = Pace(request, runtime.engine, self._deadline)
        self._waiting = deque(self._places[:MOST_PAGES])
        self._window: deque[_Begun] = deque()
        self._finished: list[PageOutcome] = []
        self._threads = ThreadPoolExecutor(_MOST_AHEAD, "vlscore-page")
        self._ended = False
        self._begin_next()

    @property
    def total(self) -> int:
        """How many pages were chosen."""
        return len(self._places)

    def pages(self) -> Generator[PageOutcome | None, None, None]:
        """Each page as it ends. None marks time passing with nothing new."""
        try:
            while not self._ended and (self._window or self._waiting):
                if self._gone():
                    raise ClientGone
                if self._window and self._window[0].future.done():
                    if not (page := self._finish(self._window.popleft())):
                        return
                    self._finished.append(page)
                    yield page
                elif not (self._has_room() and self._begin_next()):
                    if not (self._window or self._pace.has_time([])):
                        return
                    self._wait()
                    yield None
        finally:
            self.cancel()

    def deltas(self) -> Iterator[Delta]:
        """Each page's text, whole, and between those any partial texts."""
        for page in self.pages():
            yield from (Delta(partial=text) for text in self.partial_texts())
            answers = page.answers() if page else []
            yield Delta("".join(f"{answer.text}\n\n" for answer in answers))

    def partial_texts(self) -> Iterator[PartialText]:
        """With `partial_text`, the text of each page that has grown since the last call."""
        for begun in self._window if self._request.fields.partial_text else ():
            if begun.progress and (text := begun.progress.news()):
                yield PartialText(begun.place.file, begun.place.page, text)

    def cancel(self) -> None:
        self._ended = True
        for begun in list(self._window):
            if begun.call and begun.ticket:
                begun.call.cancel()
                begun.ticket.close()
        self._threads.shutdown(wait=False)

    def outcome(self) -> Outcome:
        """The whole outcome, after waiting for any page that `pages` has not yet given."""
        for _ in self.pages():
            pass
        return self.so_far()

    def so_far(self) -> Outcome:
        pages, rest = self._finished, self._places[len(self._finished) :]
        outcomes = [page.outcome for page in pages if isinstance(page.outcome, Outcome)]
        answers = [answer for outcome in outcomes for answer in outcome.answers.values()]
        first = outcomes[0] if outcomes else self._without_the_model({})
        next_pages = Pages.spelling([place[:2] for place in rest], len(self._request.uploads) > 1)
        return Outcome(
            {str(number): answer for number, answer in enumerate(answers)},
            [row for outcome in outcomes for row in outcome.pictures],
            [],
            [],
            first.timings._replace(total_ms=self._elapsed_ms()),
            first.estimated_ms,
            Paging(pages, next_pages or None, self._convert.form if self._convert else None),
        )

    def _has_room(self) -> bool:
        running = [b.ticket for b in self._window if b.ticket and not b.future.done()]
        return (
            bool(self._waiting)
            and len(self._window) < _MOST_AHEAD
            and (not running or self._runtime.admission.has_room_for_a_page())
            and self._pace.may_retry
            and self._pace.has_time(running)
        )

    def _wait(self) -> None:
        if running := [begun.future for begun in self._window if not begun.future.done()]:
            wait(running, _POLL_SECONDS, FIRST_COMPLETED)
        elif not self._window:
            time.sleep(_POLL_SECONDS)

    def _begin_next(self) -> bool:
        """Begin the next page. False if it must wait for room, or be left to another request."""
        place, is_first = self._waiting[0], not (self._window or self._finished)
        try:
            begun = self._begin(place, is_first)
        except RequestError as error:
            is_pages_own = error.code != "overloaded" and (
                error.param == self._request.uploads[place.file].param
                or (error.code == "too_large" and not error.param)
            )
            if is_first and not is_pages_own:
                raise
            if error.code == "overloaded":
                self._pace.was_refused()
                return False
            is_late = error.code == "deadline_too_short" and self._deadline < math.inf
            if (is_late and not is_first) or self._runtime.engine.is_shut_down:
                self._waiting.clear()
                return False
            begun = _Begun(place, _done(error))
        except ClientGone:
            raise
        except Exception as error:
            log_fault("starting a page", error)
            begun = _Begun(place, _done(RequestError.internal()))
        self._waiting.popleft()
        self._window.append(begun)
        return True

    def _begin(self, place: Place, is_first: bool) -> _Begun:
        if outcome := place.error or self._from_text_layer(place):
            return _Begun(place, _done(outcome))
        request = replace(
            self._request,
            pages=Pages(((place.page, place.page),), (place.file,)),
            cacheable=place.page_count <= MOST_CACHED and self.total <= MOST_CACHED,
            # A later page is better left to the next request than shrunk.
            min_image_tokens=self._request.min_image_tokens if is_first else None,
        )
        ticket = self._runtime.admission.enter_page(self._ticket)
        try:
            allowance = ticket.allowance(request, self._is_unwanted)
            launch = Launch(self._runtime, request, allowance, self._pages, self._scope)
            call = launch.start(ticket, self._is_unwanted, may_wait=not is_first)
        except BaseException:
            ticket.close()
            raise
        self._pace.began(ticket)
        progress = PageInProgress(self._runtime.text_processor.plugin.transcription, self._convert)
        future = self._threads.submit(_follow, call, ticket, progress)
        return _Begun(place, future, call, ticket, progress)

    def _is_unwanted(self) -> bool:
        return self._ended or self._gone()

    def _from_text_layer(self, place: Place) -> Outcome | None:
        """The page converted from its own text, if that was asked for and the text is sound."""
        if not (self._convert and self._request.fields.text_layer):
            return None
        page = self._pages.text_layer(place.file, place.page)
        if not (page and page.is_sound):
            return None
        return self._without_the_model({"": text_layer_answer(page, self._convert.form)})

    def _without_the_model(self, answers: dict[str, Answer | RequestError]) -> Outcome:
        now = self._elapsed_ms()
        return Outcome(answers, [], [], [], Timings(0, now, now), 0)

    def _finish(self, begun: _Begun) -> PageOutcome | None:
        """The finished page, or None if it was cut short and is left to the next request.

        A request's first page would fare no better there, so it is given as it is.
        """
        page = PageOutcome(*begun.place[:3], begun.future.result())
        self._pages.forget(page.file, page.page)
        is_shut_down = self._runtime.engine.is_shut_down
        if not (begun.call and (begun.call.ran_out_of_time or is_shut_down)):
            if begun.call:
                self._pace.finished(page.answers())
            return page
        if self._finished:
            return None
        if is_shut_down:
            raise RequestError.internal()
        if not any(a.completion_tokens or a.finish_reason == "stop" for a in page.answers()):
            message = "The deadline came before any page was read. Retry, or raise `deadline_ms`."
            raise RequestError("overloaded", message, "deadline_ms")
        return page

    def _elapsed_ms(self) -> int:
        return round((time.monotonic() - self._ticket.arrived) * 1000)


def _done(result: Outcome | RequestError) -> Future[Outcome | RequestError]:
    future = Future[Outcome | RequestError]()
    # A traceback would keep the page's pixels for as long as the request lasts.
    future.set_result(result.with_traceback(None) if isinstance(result, Exception) else result)
    return future


def _follow(call: Call, ticket: Ticket, progress: PageInProgress) -> Outcome | RequestError:
    try:
        with ticket:
            for delta in call.deltas():
                progress.add(delta.content)
            outcome = call.outcome()
    except ClientGone:
        raise
    except RequestError as error:
        return error.with_traceback(None)
    except Exception as error:
        log_fault("answering a page", error)
        return RequestError.internal()
    for answer in outcome.answers.values():
        if isinstance(answer, Answer):
            answer.logprobs = []  # no reply holds them, and they outweigh the text
    return outcome
