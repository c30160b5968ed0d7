"""What the page says of a run: its status, its text, and the files to download.

Nothing that is missing, failed or cut short is ever called done.
"""

import json
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from processing.markdown import remark
from processing.pages import Pages

from ..contract.reply import Reply, ReplyWarning, Timings
from ..wire.scoring_reply import paged_reply
from .run import Run

FITS_FROM = 0.5  # the probability of "yes" from which a label that was scored alone fits
State = Literal["done", "cut short", "failed", "missing"]


class Status(NamedTuple):
    """The line above the answer. `tone` is its class in page.css."""

    text: str
    tone: Literal["plain", "remark", "failed"] = "plain"


def pages_named(numbers: Iterable[int]) -> str:
    """Such as "Page 3" or "Pages 3,5-7"."""
    places = [(0, number) for number in numbers]
    return f"{'Page' if len(places) == 1 else 'Pages'} {Pages.spelling(places, name_files=False)}"


def report_on(run: Run) -> "Report":
    return PagesReport(run) if run.numbers else Report(run)


class Report:
    """A run as it stands at one moment."""

    def __init__(self, run: Run) -> None:
        self._run, self._error, self._written = run, run.error, run.progress.text
        self._stem = Path(run.upload.param).stem
        self.reply = run.reply

    def working(self) -> Status:
        """The status while the run goes on."""
        delay = next(iter(self._run.progress.delays.copy().values()), "")
        words = f"Working, for {self._run.seconds:.0f} s.", self._count(), delay
        return Status(" ".join(filter(None, words)), "remark" if delay else "plain")

    def status(self) -> Status:
        """The status once the run has ended or was stopped."""
        if self._error:
            return Status(self._error, "failed")
        match _state(self.reply):
            case "missing":
                return Status("Stopped before the answer was whole.", "remark")
            case "failed":
                return Status("Failed: the model gave no data.", "failed")
            case "cut short":
                return Status(f"Incomplete: the answer was cut short. {self._time()}", "remark")
        return Status(f"Done. {self._time()}")

    def text(self, is_final: bool = True) -> str:
        if self.reply:
            return _text(self.reply)
        if self._written and is_final:
            return f"{self._written}\n\n{remark('The answer is incomplete.', 'text')}"
        return self._written

    def files(self) -> dict[str, str]:
        """The downloads, by name. A name has `partial` in it unless the answer is whole."""
        stem, files = self._stem + ("" if self._is_whole() else ".partial"), {}
        if (data := self._data()) is not None:
            files[f"{stem}.json"] = _as_json(data)
        elif text := self._has_text() and self.text():
            files[f"{stem}.{'md' if self._run.request.convert == 'markdown' else 'txt'}"] = (
                text + "\n"
            )
        if self.reply:
            files[f"{stem}.reply.json"] = _as_json(self.reply.as_json())
        return files

    def _count(self) -> str:
        return ""

    def _is_whole(self) -> bool:
        return _state(self.reply) == "done"

    def _has_text(self) -> bool:
        return True

    def _data(self) -> Any:
        return _data(self.reply) if self.reply else None

    def _time(self) -> str:
        return f"It took {self._run.seconds:.1f} s{_source(self.reply) if self.reply else ''}."


class PagesReport(Report):
    """A run that goes page by page."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._pages, self._partial = run.pages.copy(), run.progress.partial_texts.copy()
        self._states = {number: _state(self._pages.get(number)) for number in run.numbers}
        if ended := [self._pages[number] for number in run.numbers if number in self._pages]:
            timings = Timings(total_ms=round(run.seconds * 1000))
            self.reply = reply = paged_reply(ended, run.request.convert, timings)
            if missing := self._that_are("missing"):
                reply.finish_reason = "incomplete"
                reply.next_pages = Pages.spelling([(0, n) for n in missing], name_files=False)
                reply.warnings.append(ReplyWarning(code="pages_unread", message=_absent(missing)))
                if run.request.convert:
                    reply.result = self.text()

    def status(self) -> Status:
        total, failed = len(self._states), self._that_are("failed")
        if self._is_whole():
            return Status(f"Done: {total} {'page' if total == 1 else 'pages'}. {self._time()}")
        if len(failed) == total:
            error = self._pages[failed[0]].error
            cause = error.message if error else "The model gave no data."
            return Status(f"Failed: no page could be read. {cause}", "failed")
        missing = self._that_are("missing")
        words = [self._error or ("Stopped." if missing else "Incomplete."), self._count()]
        if cut := self._that_are("cut short"):
            words.append(f"{pages_named(cut)} {'was' if len(cut) == 1 else 'were'} cut short.")
        if missing:
            words.append(_absent(missing))
        if self._run.pages_to_keep():
            words.append("Press Run to go on with what is left.")
        return Status(" ".join(words), "failed" if self._error else "remark")

    def text(self, is_final: bool = True) -> str:
        texts = []
        for has_begun, group in groupby(self._states, self._has_begun):
            if has_begun:
                texts += [self._page_text(number, is_final) for number in group]
            elif is_final:
                texts.append(self._remark(_absent([*group])))
        return "\n\n".join(filter(None, texts))

    def _has_begun(self, number: int) -> bool:
        return number in self._pages or number in self._partial

    def _page_text(self, number: int, is_final: bool) -> str:
        if not (page := self._pages.get(number)):
            state = "is incomplete" if is_final else "is being written"
            text = f"{self._partial[number]}\n\n{self._remark(f'Page {number} {state}.')}"
        elif page.error:
            return self._remark(f"Page {number} could not be read ({page.error.code}).")
        elif page.is_cut_short and not self._run.request.convert:  # which leaves its own mark
            text = f"{_text(page)}\n\n{self._remark(f'Page {number} is incomplete.')}"
        else:
            text = _text(page)
        return text if self._run.request.convert else f"Page {number}\n{text}"

    def _remark(self, text: str) -> str:
        return remark(text, self._run.request.convert or "text")

    def _that_are(self, state: State) -> list[int]:
        return [number for number, own in self._states.items() if own == state]

    def _count(self) -> str:
        count = f"{len(self._that_are('done'))} of {len(self._states)} pages are done."
        return (
            f"{count} {pages_named(failed)} failed."
            if (failed := self._that_are("failed"))
            else count
        )

    def _is_whole(self) -> bool:
        return set(self._states.values()) == {"done"}

    def _has_text(self) -> bool:
        return any(self._has_begun(n) and state != "failed" for n, state in self._states.items())

    def _data(self) -> Any:
        rows = [
            {"page": number, "data": page.data if (page := self._pages.get(number)) else None}
            | ({} if state == "done" else {"state": state})
            for number, state in self._states.items()
        ]
        return rows if any(row["data"] is not None for row in rows) else None


def _state(reply: Reply | None) -> State:
    if reply is None:
        return "missing"
    answers = list(reply.each_answer())
    failed = [bool(a.error) or (a.is_extraction and a.data is None) for a in answers]
    if all(failed):
        return "failed"
    is_cut = any(failed) or any(answer.is_cut_short or answer.next_pages for answer in answers)
    return "cut short" if is_cut else "done"


def _source(reply: Reply) -> str:
    """What gave the answer. A reply names the service's model even if that had no part in it."""
    origins = {answer.origin for answer in reply.each_answer()}
    if origins == {"xml"}:
        return ", from the e-invoice's XML"
    if origins == {"text_layer"}:
        return ", from the PDF's own text"
    return f", with {reply.model}" if reply.model else ""


def _absent(numbers: list[int]) -> str:
    return f"{pages_named(numbers)} {'is' if len(numbers) == 1 else 'are'} missing."


def _data(reply: Reply) -> Any:
    if reply.documents:
        return [{"pages": document.pages, "data": document.data} for document in reply.documents]
    return reply.data


def _text(reply: Reply) -> str:
    if reply.is_multi_label:  # its `result` is the likeliest label, however unlikely that is
        shares = reply.probabilities
        fitting = [label for label in shares if shares[label] >= FITS_FROM]
        return "\n".join(sorted(fitting, key=lambda label: -shares[label])) or "No label fits."
    data = _data(reply)
    return reply.result or "" if data is None else _as_json(data).rstrip()


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2) + "\n"
