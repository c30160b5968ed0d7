"""`schema`: data that is valid under a JSON Schema, with a confidence for each leaf.

A chat's content is the model's JSON and no more, since it may be streamed. A scoring request has
up to three stages on one prefix:

1. the JSON, in which dates and amounts may be copied as printed, and are then converted;
2. plain questions about the doubtful fields, whose answers the pages' own words weigh;
3. only if a printed value still cannot be read, the JSON again under the schema as it stands.
"""

import json
from dataclasses import replace

from processing.errors import Notice, RequestError

from ..contract.reply import Reply, Source
from ..contract.request import Answer, Delta, Extract, Question
from ..extraction.confidence import scored_leaves
from ..extraction.fields import AnswerFields
from ..extraction.page_words import PageWords
from ..extraction.sources import SourceFinder
from ..extraction.witness import Witness
from ..invoices.line_items import LineItems
from ..schema.dialects import is_example
from ..schema.schema import Schema
from .base import Context, Turn, Turns, instructed
from .generate import Generation, may_break_lines
from .page_text import shows_page_text, with_page_text
from .recheck import MOST_RECHECKED, RECHECK_TOKENS, Recheck

_EXAMPLE = (
    "looks like an example of the answer, and constrains nothing. Write it as a JSON Schema: "
    '{"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}'
)


def extract(question: Question, task: Extract, context: Context) -> Turns[Answer]:
    """The task of a `schema` or a chat's `response_format`."""
    return (yield from Extraction(question, task, context, PageWords(context.media)).turns())


class _NoData(Exception):
    """The answer gives no valid data. The message ends the sentence "The answer ..."."""


class Extraction:
    """One extraction's turns, and what they share."""

    def __init__(
        self, question: Question, task: Extract, context: Context, words: PageWords
    ) -> None:
        self._question, self._task, self._context, self._words = question, task, context, words
        self.finder: SourceFinder | None = None  # that found the answer's sources, once it has any
        self._fields = fields = question.fields
        self._schema = schema = Schema(task.schema, task.param, context.settings.max_schema_kb)
        if is_example(schema.given):
            raise schema.invalid(_EXAMPLE)
        self._page_text = context.page_text if shows_page_text(question) else ""
        self._lines = LineItems(self._page_text) if fields.preset else None
        wants_recheck = task.as_printed and fields.recheck and fields.show_schema
        self._may_recheck = wants_recheck and bool(context.media.items and schema.properties())

    def turns(self) -> Turns[Answer]:
        writing = self._write_json(self._task.as_printed)
        stand_in = replace(writing.inference, max_tokens=RECHECK_TOKENS)
        reserved = [stand_in] * MOST_RECHECKED if self._may_recheck else []
        yield Turn([writing], streamed=True, reserved=reserved)

        answer = writing.answer()
        if answer.calls:
            return answer
        try:
            values = self._read(answer, writing.met_stop_string, self._task.as_printed)
            in_time = answer.finish_reason != "deadline"
            # An answer that the model reasoned its way to is not overruled by one that it did not.
            if self._may_recheck and in_time and not answer.reasoning:
                witness = self._witness(values, self._words.finder(values.conventions))
                recheck = Recheck(self._question, self._context, values, witness)
                in_time = yield from recheck.turns(self._page_text)
            if self._fields.preset:  # one stray value is not worth writing every line again
                values.drop_unread()
            elif values.unread and in_time:
                values = yield from self._write_strictly(values)
            self._settle(answer, values)
        except _NoData as fault:
            answer.reply = Reply(data=None, confidence={}, min_confidence=None)
            self._add_evidence(answer)
            answer.notices.append(Notice("no_data", f"There is no `data`: the answer {fault}."))
        return answer

    def _write_json(self, as_printed: bool) -> Generation:
        """The step in which the model writes the JSON, under the schema's grammar."""
        question, messages = self._question, self._question.messages
        if self._fields.show_schema:
            shown = json.dumps(self._schema.given, ensure_ascii=False)
            instruction = f"Answer in JSON that fits this schema: {shown}"
            if as_printed and '"format": "date"' in shown:
                instruction += "\nCopy dates as they are printed."
            messages = instructed(messages, instruction)
        messages = with_page_text(messages, self._page_text)
        rule = self._schema.lark(not may_break_lines(question), as_printed=as_printed)
        # Confidence is made of logprobs, whether or not the caller asked for them.
        question = replace(question, messages=messages, top_logprobs=question.top_logprobs or 0)
        return Generation(question, self._context, rule, self._task.param, self._lines_loop)

    def _lines_loop(self, deltas: list[Delta]) -> bool:
        """Follow a preset's line items, and say whether they repeat."""
        if not self._lines:
            return False
        self._lines.add([token for delta in deltas for token in delta.logprobs])
        return self._lines.is_stuck

    def _read(self, answer: Answer, met_stop_string: bool, as_printed: bool) -> AnswerFields:
        """The answer's values. A preset's answer that was cut short keeps its whole lines."""
        if answer.finish_reason != "stop" or met_stop_string:
            cut_short = f"was cut short ({answer.finish_reason})"
            if not (tokens := self._lines.closed() if self._lines else []):
                raise _NoData(cut_short)
            answer.text = b"".join(token.piece for token in tokens).decode().strip()
            answer.logprobs = tokens
            message = f"The answer {cut_short}, so lines may be missing."
            answer.notices.append(Notice("lines_cut_short", message))
        pages = [page.text for page in self._words.pages] if as_printed else []
        try:
            return AnswerFields(
                answer.text,
                scored_leaves(answer.logprobs),
                self._schema,
                as_printed=as_printed,
                locale=self._fields.locale,
                pages=pages,
            )
        except (ValueError, RecursionError):
            raise _NoData("is not whole JSON") from None

    def _witness(self, values: AnswerFields, finder: SourceFinder) -> Witness | None:
        """There is none if a value could be printed where no words were read."""
        if finder.notices or not self._words.has_every_word:
            return None
        pages = self._words.pages
        has_prompt = bool((self._fields.prompt or "").strip())
        return Witness(values, finder, pages, has_prompt, is_ours=bool(self._fields.preset))

    def _write_strictly(self, values: AnswerFields) -> Turns[AnswerFields]:
        """Fill the unread values from a second JSON, in which nothing may be copied as printed."""
        writing = self._write_json(as_printed=False)
        yield Turn([writing])

        try:
            strict = self._read(writing.answer(), writing.met_stop_string, as_printed=False)
        except (_NoData, RequestError):
            return values
        return values.completed_by(strict)

    def _settle(self, answer: Answer, values: AnswerFields) -> None:
        """Put the values in the answer, with their confidence and evidence."""
        if fault := self._schema.fault(values.data):
            raise _NoData(fault)
        answer.text = values.text()
        answer.notices += values.notices()
        answer.reply = reply = Reply(data=values.data)
        self._add_evidence(answer, values)
        reply.confidence = values.confidence()
        reply.min_confidence = min(reply.confidence.values())

    def _add_evidence(self, answer: Answer, values: AnswerFields | None = None) -> None:
        """Add what speaks for or against the values, besides the model's own confidence."""
        if not self._task.as_printed:  # a chat's reply has no place for it
            return
        reply = answer.reply
        reply.sources = {}
        if values:
            self.finder = finder = self._words.finder(values.conventions)
            found = finder.find(reply.data)
            reply.sources = {at: Source.model_validate(source) for at, source in found.items()}
            answer.notices += finder.notices
            if witness := self._witness(values, finder):
                witness.doubt_part_totals()
                answer.notices += witness.mark_unprinted()
