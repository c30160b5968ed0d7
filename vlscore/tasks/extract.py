"""`schema`: data that is valid under a JSON Schema, with a confidence for each leaf.

A chat's content is the model's JSON and no more, since it may be streamed. A scoring request has
up to three rounds on one prefix:

1. the JSON, in which dates and amounts may be copied as printed, and are then converted;
2. a plain question about each doubtful field, which small models answer far better;
3. only if a printed value still cannot be read, the JSON again under the schema as it stands.
"""

import json
from dataclasses import replace
from typing import Any

from processing.errors import Notice, RequestError
from processing.pdf.rendering import is_pdf

from ..contract.request import Delta, Extract, Logprob, Question
from ..engine.jobs import Finished, Generate, Inference, Token
from ..extraction.confidence import Leaf, scored_leaves
from ..extraction.fields import Draft
from ..extraction.page_text import PageText
from ..extraction.sources import Page, find_sources
from ..invoices.checks import run_checks
from ..invoices.line_items import LineItems
from ..schema.dialects import is_example
from ..schema.schema import Schema
from .base import Context, instructed
from .generate import Generation, may_break_lines, refusal

_MOST_RECHECKED = 8  # fields of one answer
_RECHECK_TOKENS = 40
_EXAMPLE = (
    "looks like an example of the answer, and constrains nothing. Write it as a JSON Schema: "
    '{"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}'
)


class Extraction(Generation):
    def __init__(self, question: Question, task: Extract, context: Context) -> None:
        self._question, self._task, self._context = question, task, context
        self._schema = schema = Schema(task.schema, task.param, context.settings.max_schema_kb)
        if is_example(schema.given):
            raise schema.invalid(_EXAMPLE)
        messages = question.messages
        if task.show_schema:
            shown = json.dumps(schema.given, ensure_ascii=False)
            instruction = f"Answer in JSON that fits this schema: {shown}"
            if task.as_printed and '"format": "date"' in shown:
                instruction += "\nCopy dates as they are printed."
            messages = instructed(messages, instruction)
        rule = schema.lark(not may_break_lines(question), as_printed=task.as_printed)
        super().__init__(question, context, messages, rule, needs_logprobs=True)

        self._lines = LineItems() if task.checked else None
        self._draft: Draft | None = None
        self._rechecks: dict[Inference, tuple[Leaf, list[Logprob]]] = {}
        self._strict: Extraction | None = None
        [first] = self.inferences
        assert isinstance(first, Generate)
        self._may_recheck = task.recheck and bool(context.media.items and schema.properties())
        if self._may_recheck:
            self.reserved = [replace(first, max_tokens=_RECHECK_TOKENS)] * _MOST_RECHECKED

    def uncompilable(self, cause: str) -> RequestError:
        return refusal(cause, self._schema.param)

    def take(self, inference: Inference, event: Token | Finished) -> list[Delta]:
        if self._strict:
            self._take_strict(self._strict, inference, event)
        elif not self._draft:
            return self._take_first(inference, event)
        elif inference in self._rechecks:  # not a late token of an answer that we cut short
            self._take_recheck(self._draft, inference, event)
        return []

    def _take_first(self, inference: Inference, event: Token | Finished) -> list[Delta]:
        deltas = super().take(inference, event)
        if self._lines and not (self.done or self._draft):
            self._lines.add([token for delta in deltas for token in delta.logprobs])
            if self._lines.is_stuck and self._question.stop_on_repetition:
                deltas += self._finish("repetition")
        return deltas

    def run_out_of_time(self) -> list[Delta]:
        if not self._draft:
            return super().run_out_of_time()
        self._settle(self._draft)
        return []

    def conclude(self) -> None:
        answer = self.answer
        if answer.calls:
            return
        if answer.finish_reason != "stop" or self.parser.channel == "stopped":
            if not (tokens := self._lines.closed() if self._lines else []):
                return self._give_no_data(f"was cut short ({answer.finish_reason})")
            answer.text = b"".join(token.piece for token in tokens).decode().strip()
            answer.logprobs = tokens
            message = f"The answer was cut short ({answer.finish_reason}), so lines may be missing."
            answer.notices.append(Notice("lines_cut_short", message))
        try:
            draft = Draft(answer.text, scored_leaves(answer.logprobs), self._schema, self._task)
        except (ValueError, RecursionError):
            return self._give_no_data("is not whole JSON")
        self._draft = draft
        # An answer that the model reasoned its way to is not overruled by one that it did not.
        if self._may_recheck and not answer.reasoning and answer.finish_reason != "deadline":
            for leaf in draft.doubtful()[:_MOST_RECHECKED]:
                self._recheck(draft, leaf)
        if not self._rechecks:
            self._after_rechecks(draft)

    def _recheck(self, draft: Draft, leaf: Leaf) -> None:
        text_processor, messages = self._context.text_processor, self._question.messages
        if self._task.default_prompt:  # it asks for everything, and would distract
            pictures = [part for part in messages[-1]["content"] if part["type"] != "text"]
            messages = [*messages[:-1], messages[-1] | {"content": pictures}]
        try:
            prompt, visuals = text_processor.prompt(
                instructed(messages, draft.question(leaf)), self._context.media, thinking=False
            )
        except RequestError:  # the context has no room
            return
        limit = min(_RECHECK_TOKENS, text_processor.context - len(prompt.ids))
        inference = Generate(prompt, visuals, text_processor.sampling({}), limit, alternatives=0)
        self._rechecks[inference] = leaf, []
        self.follow_up(inference)

    def _take_recheck(self, draft: Draft, inference: Inference, event: Token | Finished) -> None:
        leaf, tokens = self._rechecks[inference]
        if isinstance(event, Token):
            self.answer.completion_tokens += 1
            tokens.append(Logprob(self._context.text_processor.piece(event.id), event.logprob))
            return
        del self._rechecks[inference]
        if event.reason == "stop":
            draft.consider(leaf, tokens)
        if not self._rechecks:
            self._after_rechecks(draft)

    def _after_rechecks(self, draft: Draft) -> None:
        # In a preset, one stray value is not worth writing every line again.
        if self._task.checked or not draft.unread:
            return self._settle(draft)
        task = self._task._replace(as_printed=False, recheck=False)
        try:
            self._strict = Extraction(self._question, task, self._context)
        except RequestError as error:
            return self.close(error)
        self.follow_up(*self._strict.inferences)

    def _take_strict(
        self, strict: "Extraction", inference: Inference, event: Token | Finished
    ) -> None:
        assert self._draft
        strict.take(inference, event)
        self.answer.completion_tokens += isinstance(event, Token)
        if strict.done:
            self._settle(self._draft.completed_by(strict._draft) if strict._draft else self._draft)

    def _settle(self, draft: Draft) -> None:
        self.close()
        if self._task.checked:
            draft.drop_unread()
        if fault := self._schema.fault(draft.data):
            return self._give_no_data(fault)
        scores = draft.confidence()
        self.answer.text = draft.text()
        self.answer.notices += draft.notices()
        self.answer.fields = {
            "data": draft.data,
            "confidence": scores,
            "min_confidence": min(scores.values()),
            **self._evidence(draft.data),
        }

    def _give_no_data(self, fault: str) -> None:
        self.answer.fields = {"data": None, "confidence": {}, "min_confidence": None}
        self.answer.fields |= self._evidence(None)
        self.answer.notices.append(Notice("no_data", f"There is no `data`: the answer {fault}."))

    def _evidence(self, data: Any) -> dict[str, Any]:
        """What speaks for or against the values, besides the model's own confidence."""
        if not self._task.as_printed:  # a chat's reply has no place for it
            return {}
        pages = {} if data is None else self._pages()
        fields: dict[str, Any] = {"sources": find_sources(data, pages, self._task.locale)}
        if self._task.checked:
            fields["checks"] = [check.as_json() for check in run_checks(data)] if data else []
        return fields

    def _pages(self) -> dict[Page, PageText]:
        """Read only once the answer is whole, so that a page that fails costs just its sources."""
        media, pages = self._context.media, {}
        for file, picture, _ in media.pictures():
            if not is_pdf((upload := media.uploads[file]).data):
                continue
            if picture not in media.texts:
                try:
                    media.texts[picture] = PageText(media.reader.letters(upload, picture.page))
                except RequestError as error:
                    message = f"`sources` stops before page {picture.page}. {error.message}"
                    media.texts[picture] = Notice("sources_incomplete", message)
            if isinstance(text := media.texts[picture], Notice):
                self.answer.notices.append(text)
                break
            pages[Page(file, picture.page)] = text
        return pages
