"""The replies that `Client` gives: the service's own, with ways to print them and to use them."""

import json
from html import escape
from typing import Any, Generic, Self, TypeVar

from pydantic import Field, PrivateAttr, TypeAdapter, ValidationError

from ..chunking.chunks import USUAL_CHARACTERS, Chunk, chunks_of
from ..contract import reply
from ..contract.pointers import leaves, pointer
from ..contract.review import confidence_of, data_of, doubts, remarks

Data = TypeVar("Data")
_SHOWN_CHARACTERS = 200  # of `result`, in a `repr`


class Reply(reply.Reply):
    """An answer, with every field of the REST reply as an attribute."""

    # The base names these types in strings, which would be looked up in this module.
    answers: dict[str, reply.Reply] = Field({})
    pages: list[reply.PageReply] = Field([])

    @classmethod
    def of(cls, plain: reply.Reply) -> Self:
        return cls.model_validate(plain.as_json())

    def as_json(self) -> dict[str, Any]:
        """The reply as the REST API sends it."""
        return self.model_dump(mode="json", exclude_unset=True)

    def __str__(self) -> str:
        if self.result is not None:
            return self.result
        return "\n".join(f"{title}: {answer.result}" for title, answer in self._titled())

    def __repr__(self) -> str:
        text = str(self)
        shown = repr(text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}...")
        codes = [warning.code for warning in self.warnings]
        return f"<{type(self).__name__} {shown}{f' warnings={codes}' if codes else ''}>"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return "".join(
            (f"<h4>{escape(title)}</h4>" if title else "") + _as_html(answer)
            for title, answer in self._titled()
        )

    def _titled(self) -> list[tuple[str, reply.Reply]]:
        """Each answer, with the pages and the question that it belongs to."""
        titled = []
        for pages, part in reply.Reply.model_validate(self.as_json()).parts():
            place = pages and f"page{'s' * (len(pages) > 1)} {', '.join(map(str, pages))}"
            for name, answer in part.by_question().items():
                titled.append((", ".join(filter(None, [str(place or ""), name])), answer))
        return titled


class Extraction(Reply, Generic[Data]):
    """The reply of `extract`. If `data` is None, a `no_data` warning says why."""

    data: Data | None = None
    _plain: reply.Reply = PrivateAttr()

    @classmethod
    def validated(cls, plain: reply.Reply, adapter: TypeAdapter[Any] | None) -> Self:
        """The reply, in which an `adapter` has made each `data` an instance of its class."""
        extraction = cls.of(plain)
        extraction._plain = plain
        parts: list[reply.Reply] = [extraction, *extraction.pages]
        if adapter:
            for part in parts:
                _validate(part, adapter)
        if any(part.data is None for part in (parts[1:] if extraction.pages else parts)):
            extraction._plain = reply.Reply.model_validate(Reply.as_json(extraction))
        return extraction

    def as_json(self) -> dict[str, Any]:
        return self._plain.as_json()


class Document(Reply):
    """The reply of `convert`. Each of its `pages` has its own `result` and `blocks`."""

    _file: str | None = PrivateAttr(None)

    @classmethod
    def of_file(cls, plain: reply.Reply, file: str | None) -> Self:
        document = cls.of(plain)
        document._file = file
        return document

    @property
    def markdown(self) -> str:
        return self.result or ""

    def chunks(self, max_characters: int = USUAL_CHARACTERS) -> list[Chunk]:
        """The Markdown in chunks for a search index, each with its pages and its headings."""
        return chunks_of(self.pages, self._file, max_characters)

    def _repr_html_(self) -> None:  # type: ignore[override]
        """None, so that a notebook shows the Markdown."""

    def _repr_markdown_(self) -> str:
        return self.markdown


def _validate(answer: reply.Reply, adapter: TypeAdapter[Any]) -> None:
    """A class may have validators that its schema cannot state. `result` keeps what they refuse."""
    if answer.data is None:
        return
    try:
        answer.data = adapter.validate_json(json.dumps(answer.data))
    except ValidationError as error:
        faults = (f"{pointer(fault['loc'])}: {fault['msg']}." for fault in error.errors())
        message = f"The answer does not fit {error.title}. {' '.join(faults)}"
        warning = reply.ReplyWarning(code="no_data", message=message)
        answer.data, answer.warnings = None, [*answer.warnings, warning]


def _as_html(answer: reply.Reply) -> str:
    """An answer's text, or a table of its values, and then what needs a look."""
    notes = remarks(answer)
    if answer.probabilities:
        shares = answer.probabilities.items()
        body = _table(["label", "probability"], [[name, f"{p:.1%}"] for name, p in shares])
    elif answer.data is not None or answer.objects:
        body = _table(["field", "value", "confidence", "to review"], _value_rows(answer))
    else:
        body = _verbatim(answer.result or "")
    return body + "".join(_verbatim(f"\u26a0 {note}") for note in notes)


def _value_rows(answer: reply.Reply) -> list[list[str]]:
    scores, reasons = confidence_of(answer), dict[str, str]()
    for doubt in doubts(answer):
        for place in doubt.pointers:
            reasons.setdefault(place, doubt.reason)
    rows = []
    for path, value in leaves(data_of(answer)):
        place = pointer(path)
        text = value if isinstance(value, str) else json.dumps(value)
        score = f"{scores[place]:.1%}" if place in scores else ""
        rows.append([".".join(map(str, path)), text, score, reasons.get(place, "")])
    return rows


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = ["".join(f'<th style="text-align: left">{name}</th>' for name in head)]
    lines += ["".join(f"<td>{_verbatim(cell)}</td>" for cell in row) for row in rows]
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _verbatim(text: str) -> str:
    """Text in a `pre`, where a notebook does not take `$5 and $6` for a formula."""
    return f'<pre style="white-space: pre-wrap; text-align: left; margin: 0">{escape(text)}</pre>'
