"""`convert`: a page as Markdown or plain text.

A page that loops is written once more, on the same prefix, with sampling. If that loops too, what
came before the loop is kept, and marked.
"""

from dataclasses import replace

from processing.errors import Notice
from processing.markdown import plain_text, remark

from ..contract.request import Convert, Delta, Question
from ..engine.jobs import Finished, Generate, Inference, Token
from ..text.loops import LineLoopDetector, without_loop
from .base import Context, instructed
from .generate import Generation

_MOST_TOKENS = 6000  # of a page, unless the request says; a dense table takes about 3,000
_SECOND_TRY = {"temperature": 0.5, "top_p": 0.9, "seed": 0, "repetition_penalty": 1.1}
_CAUSES = {
    "repetition": "the model got stuck in a loop",
    "length": "it reached `max_new_tokens`",
    "deadline": "the deadline came",
}


def in_form(markdown: str, form: str) -> str:
    return markdown if form == "markdown" else plain_text(markdown)


class _Attempt(Generation):
    """The page in the model's own markup."""

    def __init__(self, question: Question, task: Convert, context: Context) -> None:
        self._transcription = transcription = context.text_processor.plugin.transcription
        messages = question.messages
        if task.default_prompt:
            messages = instructed(messages, transcription.prompt)
        super().__init__(question, context, messages)
        [inference] = self.inferences
        assert isinstance(inference, Generate)
        inference.max_tokens = min(inference.max_tokens, question.max_tokens or _MOST_TOKENS)
        self._lines = LineLoopDetector() if question.stop_on_repetition else None
        self._line = ""

    def take(self, inference: Inference, event: Token | Finished) -> list[Delta]:
        gained = "".join(delta.content for delta in super().take(inference, event))
        *lines, self._line = (self._line + gained).split("\n")
        for line in map(self._transcription.without_positions, lines):
            if self._lines and not self.done and self._lines.is_stuck_after(line):
                self._finish("repetition")
        return []

    def conclude(self) -> None:
        answer = self.answer
        answer.text = self._transcription.without_positions(answer.text)
        if answer.finish_reason == "repetition":
            answer.text = without_loop(answer.text)


class Conversion(_Attempt):
    def __init__(self, question: Question, task: Convert, context: Context) -> None:
        super().__init__(question, task, context)
        self._question, self._task, self._context = question, task, context
        self._second: _Attempt | None = None

    def take(self, inference: Inference, event: Token | Finished) -> list[Delta]:
        if not self._second:
            return super().take(inference, event)
        if inference not in self._second.inferences:  # the first attempt ran on for a few tokens
            return []
        self._second.take(inference, event)
        self.answer.completion_tokens += isinstance(event, Token)
        if self._second.done:
            self._take_the_better(self._second)
            self._settle()
        return []

    def run_out_of_time(self) -> list[Delta]:
        if self._second:
            self._settle()
        else:
            super().run_out_of_time()
        return []

    def conclude(self) -> None:
        super().conclude()
        if self.answer.finish_reason != "repetition":
            return self._settle()
        question = replace(self._question, sampling={**self._question.sampling, **_SECOND_TRY})
        self._second = _Attempt(question, self._task, self._context)
        self.follow_up(*self._second.inferences)

    def _take_the_better(self, attempt: _Attempt) -> None:
        """An ending is worth little if the model reached it by leaving the page out."""
        first, second = self.answer, attempt.answer
        words, others = (len(set(answer.text.split())) for answer in (first, second))
        if others > (0.8 * words if second.finish_reason == "stop" else words):
            first.text, first.finish_reason = second.text, second.finish_reason
            message = "The model looped, so the page was written again with sampling. Check it."
            first.notices.append(Notice("page_retried", message))

    def _settle(self) -> None:
        self.close()
        answer, form = self.answer, self._task.form
        markdown, margins = self._transcription.read(answer.text)
        answer.text = in_form(markdown, form)
        answer.fields = {"from": "model"} | ({"margins": [*margins]} if margins else {})
        if cause := _CAUSES.get(answer.finish_reason):
            [(_, picture, _)] = self._context.media.pictures()
            message = f"Page {picture.page} is incomplete: {cause}."
            answer.notices.append(Notice("page_incomplete", message))
            answer.text = f"{answer.text}\n\n{remark(message, form)}".lstrip()
