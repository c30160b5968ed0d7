"""`convert`: a page as Markdown or plain text.

A page that loops is written once more, on the same prefix, with sampling. If that loops too, what
came before the loop is kept, and marked.
"""

from collections.abc import Callable
from dataclasses import replace

from processing.errors import Notice
from processing.markdown import plain_text, remark

from ..contract.request import Answer, Convert, Delta, Question
from ..text.loops import LineLoopDetector, without_loop
from .base import Context, Turn, Turns, instructed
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


def convert(question: Question, task: Convert, context: Context) -> Turns[Answer]:
    """Write the page, write it again if it looped, and read the model's markup."""
    transcription = context.text_processor.plugin.transcription
    if not (question.fields.prompt or "").replace("<image>", "").strip():
        question = replace(question, messages=instructed(question.messages, transcription.prompt))
    answer = yield from _transcribe(question, context)

    if answer.finish_reason == "repetition":
        sampled = replace(question, sampling={**question.sampling, **_SECOND_TRY})
        second = yield from _transcribe(sampled, context)
        if _is_better(second, answer):
            answer.text, answer.finish_reason = second.text, second.finish_reason
            message = "The model looped, so the page was written again with sampling. Check it."
            answer.notices.append(Notice("page_retried", message))

    markdown, margins = transcription.read(answer.text)
    answer.text = in_form(markdown, task.form)
    answer.reply.origin = "model"
    if margins:
        answer.reply.margins = [*margins]
    if cause := _CAUSES.get(answer.finish_reason):
        [(_, picture, _)] = context.media.pictures()
        message = f"Page {picture.page} is incomplete: {cause}."
        answer.notices.append(Notice("page_incomplete", message))
        answer.text = f"{answer.text}\n\n{remark(message, task.form)}".lstrip()
    return answer


def _transcribe(question: Question, context: Context) -> Turns[Answer]:
    """One attempt at the page, in the model's own markup, without any loop at its end."""
    without_positions = context.text_processor.plugin.transcription.without_positions
    generation = Generation(question, context, is_stuck=_LineWatch(without_positions).is_stuck)
    inference = generation.inference
    inference.max_tokens = min(inference.max_tokens, question.max_tokens or _MOST_TOKENS)
    yield Turn([generation])

    answer = generation.answer()
    answer.text = without_positions(answer.text)
    if answer.finish_reason == "repetition":
        answer.text = without_loop(answer.text)
    return answer


def _is_better(second: Answer, first: Answer) -> bool:
    """An ending is worth little if the model reached it by leaving the page out."""
    if second.finish_reason == "deadline":
        return False
    words, first_words = (len(set(answer.text.split())) for answer in (second, first))
    return words > (0.8 * first_words if second.finish_reason == "stop" else first_words)


class _LineWatch:
    """Finds a loop of whole lines, which may differ in the positions that they state."""

    def __init__(self, without_positions: Callable[[str], str]) -> None:
        self._without_positions = without_positions
        self._detector = LineLoopDetector()
        self._unfinished = ""

    def is_stuck(self, deltas: list[Delta]) -> bool:
        gained = "".join(delta.content for delta in deltas)
        *lines, self._unfinished = (self._unfinished + gained).split("\n")
        return any(self._detector.is_stuck_after(self._without_positions(line)) for line in lines)
