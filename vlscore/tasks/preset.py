"""`preset`: an invoice's or a receipt's values, with `checks`.

They come from an e-invoice's XML if there is one, and the model reads only what that cannot state.
Otherwise the model reads them all, and rules put right those that the pages' words settle.
"""

import json
from collections.abc import Iterator
from typing import Any

from processing.errors import Notice
from processing.page import Page

from ..contract.pointers import leaves, pointer
from ..contract.reply import Check, Source
from ..contract.request import Answer, Extract, Question
from ..contract.review import DERIVED
from ..extraction.page_words import PageWords
from ..extraction.sources import SourceFinder
from ..invoices.checks import run_checks
from ..invoices.derived import findings
from ..invoices.document_type import document_type
from ..invoices.e_invoice import EInvoice
from ..invoices.page_cues import cues_of
from ..invoices.presets import field_names, preset_schema, selected
from ..invoices.splitting import split
from ..values.amounts import as_decimal
from ..values.conventions import Conventions
from ..values.currencies import shown_amount
from .base import Context, Turns
from .extract import Extraction

_MUST_BE_PRINTED = {"total": "total", "invoice_number": "invoice number", "iban": "IBAN"}


def preset(question: Question, task: Extract, context: Context) -> Turns[Answer]:
    """The task of a `preset`. `task.schema` has the fields that were asked for."""
    words = PageWords(context.media)
    if task.e_invoice:
        rest = Answer()
        if names := left_to_the_model(task):
            rest, _ = yield from _read(question, task, context, words, names)
        return from_xml(question, task, words, rest)

    answer, finder = yield from _read(question, task, context, words, field_names(task.schema))
    reply = answer.reply
    reply.origin, reply.checks = "model", []
    answer.notices += _unsplit(words)
    if reply.data and finder:
        _keep_only(answer, selected(reply.data, task.schema))
        is_credit = document_type(_whole_document(words), reply.data) == "credit_note"
        paid = _printed_payment(reply.data, finder)
        reply.checks = run_checks(reply.data, paid, is_credit=is_credit)
    return answer


def left_to_the_model(task: Extract) -> list[str]:
    """The fields that were asked for, and that the task's e-invoice has no place for."""
    assert task.e_invoice
    left_out = EInvoice(task.e_invoice).left_out
    return [name for name in field_names(task.schema) if name.partition(".")[0] in left_out]


def from_xml(question: Question, task: Extract, words: PageWords, answer: Answer) -> Answer:
    """Add an e-invoice's values to the model's answer about the rest, which may be an empty one."""
    assert task.e_invoice
    invoice, reply, read = EInvoice(task.e_invoice), answer.reply, answer.reply.data or {}
    asked = selected(invoice.data, task.schema)
    stated = {key: value for key, value in asked.items() if key not in read}
    is_credit = invoice.data["document_type"] == "credit_note"  # its page may print minus signs
    finder = words.finder(Conventions(question.fields.locale), either_sign=is_credit)
    found = finder.find({key: _as_printed(key, value, finder) for key, value in stated.items()})

    reply.origin = "xml"
    reply.sources = reply.sources | {at: Source.model_validate(s) for at, s in found.items()}
    reply.confidence = reply.confidence | {pointer(path): 1.0 for path, _ in leaves(stated)}
    notices = [*invoice.notices, *finder.notices, *map(_about_the_rest, answer.notices)]
    notices += _unsplit(words)
    answer.notices = list(dict.fromkeys(notices))
    _keep_only(answer, asked | read)
    reply.checks = run_checks(invoice.data | read, invoice.paid, field_names(task.schema))
    if words.has_every_page and not finder.notices:
        reply.checks += _printed_checks(stated, invoice.data["currency_code"], finder)
    return answer


def is_borne_out(answer: Answer, words: PageWords) -> bool:
    """Whether visible words on the pages show all that they must of an e-invoice's values."""
    pages = _whole_document(words)
    is_scan = any(word.is_hidden for page in pages for word in page.words)
    is_missing = any(check.name.endswith("_printed") for check in answer.reply.failed_checks)
    return bool(pages) and not (is_scan or is_missing)


def _as_printed(key: str, value: Any, finder: SourceFinder) -> Any:
    """What to look for on the pages. They may order an address otherwise, or omit its country."""
    if not (value and key.endswith("_address")):
        return None if key == "document_type" else value
    parts = value.split(", ")
    starts = (", ".join(parts[:count]) for count in range(len(parts), 0, -1))
    return next(filter(finder.is_printed, starts), None)


def _read(
    question: Question, task: Extract, context: Context, words: PageWords, names: list[str]
) -> Turns[tuple[Answer, SourceFinder | None]]:
    """Have the model read some fields, and apply the rules. An answer with data has a finder."""
    fields = question.fields
    assert fields.preset
    written = ["currency" if name == "currency_code" else name for name in names]
    schema = preset_schema(fields.preset, written)
    extraction = Extraction(question, task._replace(schema=schema), context, words)
    answer = yield from extraction.turns()
    reply, finder = answer.reply, extraction.finder
    if not (reply.data and finder):
        return answer, None

    for key, value, score in findings(reply.data, reply.confidence, _whole_document(words), fields):
        at = pointer((key,))
        source = None if key == "document_type" else finder.find({key: value}).get(at)
        reply.data[key], reply.confidence[at] = value, score
        reply.sources.pop(at, None)
        if source:
            reply.sources[at] = Source.model_validate(source)
        if source or value is None or at in DERIVED:  # warnings were about the model's value
            answer.notices = [notice for notice in answer.notices if notice.pointer != at]
    return answer, finder


def _whole_document(words: PageWords) -> list[Page]:
    """The pages for a rule to judge by. None of them will do if one was not read."""
    return words.pages if words.has_every_page else []


def _unsplit(words: PageWords) -> list[Notice]:
    """A warning if one answer covers several documents, as with `questions` or an e-invoice."""
    pages = _whole_document(words)
    cues = list(map(cues_of, pages)) if len(pages) > 1 else []
    # Copies of one invoice count once.
    count = len({cues[document.start].number or document.start for document in split(cues)})
    if count < 2:
        return []
    message = (
        f"The pages seem to hold {count} documents, and `data` is about one. With `questions`, or "
        "with an e-invoice's XML in it, a file is not split. Send each document alone."
    )
    return [Notice("several_documents", message)]


def _keep_only(answer: Answer, data: dict[str, Any]) -> None:
    """Make `data` the answer, and drop the scores, sources and warnings of any other value."""
    reply = answer.reply
    places = dict.fromkeys(pointer(path) for path, _ in leaves(data))
    answer.text = json.dumps(data, ensure_ascii=False)
    answer.notices = [n for n in answer.notices if n.pointer is None or n.pointer in places]
    reply.data = data
    reply.confidence = {at: reply.confidence[at] for at in places if at in reply.confidence}
    reply.sources = {at: reply.sources[at] for at in places if at in reply.sources}
    reply.min_confidence = min(reply.confidence.values())


def _about_the_rest(notice: Notice) -> Notice:
    """Beside an e-invoice's values, a model that gave none has not left the reply without data."""
    if notice.code != "no_data":
        return notice
    message = "The model's answer was not whole, so the fields that the XML leaves out are empty."
    return Notice("lines_cut_short", message)


def _printed_checks(
    stated: dict[str, Any], currency: str | None, finder: SourceFinder
) -> Iterator[Check]:
    """A person approves the page, and the XML is what gets paid, so they must agree."""
    for key, name in _MUST_BE_PRINTED.items():
        if (value := stated.get(key)) is not None:
            passed = finder.is_printed(value)
            shown = shown_amount(as_decimal(value), currency) if key == "total" else value
            verb = "print" if passed else "do not print"
            message = f"The pages {verb} the XML's {name}, {shown}."
            yield Check(name=f"{key}_printed", passed=passed, message=message, pointers=[f"/{key}"])


def _printed_payment(data: dict[str, Any], finder: SourceFinder) -> float | None:
    """The total less the amount due, if a page prints that, as a payment or an earlier balance."""
    if not (data.get("total") and data.get("amount_due")) or data["total"] == data["amount_due"]:
        return None
    paid = float(as_decimal(data["total"]) - as_decimal(data["amount_due"]))
    return paid if finder.is_printed(paid) or finder.is_printed(-paid) else None
