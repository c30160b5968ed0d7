"""`schema`: data that is valid under a JSON Schema, with a confidence for each leaf.

A chat's content is the model's JSON and no more, since it may be streamed. A scoring request has
up to three turns on one prefix:

1. the JSON, in which dates and amounts may be copied as printed, and are then converted;
2. a plain question about each doubtful field, which small models answer far better;
3. only if a printed value still cannot be read, the JSON again under the schema as it stands.
"""

import json
from contextlib import suppress
from dataclasses import replace

from plugins.markup import Message
from processing.errors import Notice, RequestError

from ..contract.reply import Check, Reply, Source
from ..contract.request import Answer, Delta, Extract, Question
from ..extraction.confidence import scored_leaves
from ..extraction.fields import AnswerFields
from ..extraction.sources import sources_of
from ..invoices.checks import run_checks
from ..invoices.line_items import LineItems
from ..schema.dialects import is_example
from ..schema.schema import Schema
from ..values.conventions import UNKNOWN, Conventions
from .base import Context, Turn, Turns, instructed
from .generate import Generation, may_break_lines
from .steps import ShortAnswer

_MOST_RECHECKED = 8  # fields of one answer
_RECHECK_TOKENS = 40
_EXAMPLE = (
    "looks like an example of the answer, and constrains nothing. Write it as a JSON Schema: "
    '{"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}'
)


def extract(question: Question, task: Extract, context: Context) -> Turns[Answer]:
    """The task of a `schema`, a `preset` or a chat's `response_format`."""
    return (yield from _Extraction(question, task, context).turns())


class _NoData(Exception):
    """The answer gives no valid data. The message ends the sentence "The answer ..."."""


class _Extraction:
    """One extraction's turns, and what they share."""

    def __init__(self, question: Question, task: Extract, context: Context) -> None:
        self._question, self._task, self._context = question, task, context
        self._fields = fields = question.fields
        self._schema = schema = Schema(task.schema, task.param, context.settings.max_schema_kb)
        if is_example(schema.given):
            raise schema.invalid(_EXAMPLE)
        self._lines = LineItems() if fields.preset else None
        wants_recheck = task.as_printed and fields.recheck and fields.show_schema
        self._may_recheck = wants_recheck and bool(context.media.items and schema.properties())

    def turns(self) -> Turns[Answer]:
        writing = self._write_json(self._task.as_printed)
        recheck = replace(writing.inference, max_tokens=_RECHECK_TOKENS)
        reserved = [recheck] * _MOST_RECHECKED if self._may_recheck else []
        yield Turn([writing], streamed=True, reserved=reserved)

        answer = writing.answer()
        if answer.calls:
            return answer
        try:
            values = self._read(answer, writing.met_stop_string, self._task.as_printed)
            in_time = answer.finish_reason != "deadline"
            # An answer that the model reasoned its way to is not overruled by one that it did not.
            if self._may_recheck and in_time and not answer.reasoning:
                in_time = yield from self._ask_again(values)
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
        pages = self._page_texts() if as_printed else []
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

    def _page_texts(self) -> list[str]:
        """The pages' own words, which show how the document writes its dates and amounts."""
        media, texts = self._context.media, []
        with suppress(RequestError):  # `sources` warns of the page that could not be read
            for file, picture, _ in media.pictures():
                if page := media.pages.page(file, picture):
                    texts.append(page.text)
        return texts

    def _ask_again(self, values: AnswerFields) -> Turns[bool]:
        """Ask a plain question about each doubtful field. Returns whether all ended in time."""
        asked = []
        for leaf in values.doubtful()[:_MOST_RECHECKED]:
            messages = self._plain_question(values.question(leaf))
            try:
                asked.append((leaf, ShortAnswer(messages, self._context, _RECHECK_TOKENS)))
            except RequestError:  # the context has no room
                continue
        yield Turn([step for _, step in asked])

        for leaf, step in asked:
            if step.finish_reason == "stop":
                values.consider(leaf, step.tokens)
        return all(step.finish_reason != "deadline" for _, step in asked)

    def _plain_question(self, text: str) -> list[Message]:
        messages = self._question.messages
        if not (self._fields.prompt or "").strip():  # ours asks for everything, and would distract
            pictures = [part for part in messages[-1]["content"] if part["type"] != "text"]
            messages = [*messages[:-1], messages[-1] | {"content": pictures}]
        return instructed(messages, text)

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
        scores = values.confidence()
        answer.text = values.text()
        answer.notices += values.notices()
        answer.reply = Reply(
            data=values.data, confidence=scores, min_confidence=min(scores.values())
        )
        self._add_evidence(answer, values.conventions)

    def _add_evidence(self, answer: Answer, conventions: Conventions = UNKNOWN) -> None:
        """Add what speaks for or against the values, besides the model's own confidence."""
        if not self._task.as_printed:  # a chat's reply has no place for it
            return
        reply = answer.reply
        sources, notices = sources_of(reply.data, self._context.media, conventions)
        reply.sources = {
            pointer: Source.model_validate(found) for pointer, found in sources.items()
        }
        answer.notices += notices
        if self._fields.preset:
            checks = run_checks(reply.data) if reply.data else []
            reply.checks = [Check.model_validate(check, from_attributes=True) for check in checks]
