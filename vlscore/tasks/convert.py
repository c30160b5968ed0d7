"""`convert`: a page as Markdown or plain text.

A page that loops is written once more, on the same prefix, with sampling. If that loops too, what
came before the loop is kept, and marked. The page is then checked against its own words.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from plugins.transcription import ParsedPage
from processing.errors import Notice, RequestError
from processing.markdown import remark, write, write_block
from processing.page import Block, Page
from processing.picture import Picture

from ..contract.reply import PageBlock, Reply
from ..contract.request import Answer, Convert, Delta, Question
from ..proofreading.proofread import Finding, proofread
from ..text.loops import LineLoopDetector, without_loop
from .base import Context, Turn, Turns, instructed
from .generate import Generation

_MOST_FINDINGS = 8  # that a warning spells out
_SECOND_TRY = {"temperature": 0.5, "top_p": 0.9, "seed": 0, "repetition_penalty": 1.1}
_CAUSES = {
    "repetition": "the model got stuck in a loop",
    "length": "it reached `max_new_tokens`",
    "deadline": "the deadline came",
}


def text_layer_answer(page: Page, form: str) -> Answer:
    """A page that is taken from its PDF's own text."""
    answer = Answer(reply=Reply(origin="text_layer"))
    _set_page(answer, page.blocks, page.margins, form)
    return answer


def convert(question: Question, task: Convert, context: Context) -> Turns[Answer]:
    """Write the page, write it again if it looped, and check it against the page's words."""
    transcription = context.text_processor.plugin.transcription
    has_own_prompt = bool((question.fields.prompt or "").replace("<image>", "").strip())
    if transcription.prompt and not has_own_prompt:
        question = replace(question, messages=instructed(question.messages, transcription.prompt))
    answer = yield from _transcribe(question, context, streamed=True)

    if answer.finish_reason == "repetition":
        sampled = replace(question, sampling={**question.sampling, **_SECOND_TRY})
        second = yield from _transcribe(sampled, context, streamed=False)
        if _is_better(second, answer, transcription.without_positions):
            answer.text, answer.finish_reason = second.text, second.finish_reason
            message = "The model looped, so the page was written again with sampling. Check it."
            answer.notices.append(Notice("page_retried", message))

    [(_, picture, _)] = context.media.pictures()
    blocks, margins = transcription.parse(answer.text)
    page = ParsedPage([_on_the_page(block, picture) for block in blocks], margins)
    if answer.finish_reason != "deadline":
        page = _checked(page, answer, context, has_own_prompt)
    answer.reply.origin = "model"
    _set_page(answer, page.blocks, page.margins, task.form)
    if cause := _CAUSES.get(answer.finish_reason):
        message = f"Page {picture.page} is incomplete: {cause}."
        answer.notices.append(Notice("page_incomplete", message))
        answer.text = f"{answer.text}\n\n{remark(message, task.form)}".lstrip()
    return answer


def _transcribe(question: Question, context: Context, streamed: bool) -> Turns[Answer]:
    """One attempt at the page, in the model's own markup, without any loop at its end."""
    transcription = context.text_processor.plugin.transcription
    without_positions = transcription.without_positions
    generation = Generation(question, context, is_stuck=_LineWatch(without_positions).is_stuck)
    inference = generation.inference
    inference.max_tokens = min(
        inference.max_tokens, question.max_tokens or transcription.max_tokens
    )
    yield Turn([generation], streamed)

    answer = generation.answer()
    if answer.finish_reason == "repetition":
        answer.text = without_loop(without_positions(answer.text))
    return answer


def _is_better(second: Answer, first: Answer, without_positions: Callable[[str], str]) -> bool:
    """An ending is worth little if the model reached it by leaving the page out."""
    if second.finish_reason == "deadline":
        return False
    texts = (without_positions(answer.text) for answer in (second, first))
    words, first_words = (len(set(text.split())) for text in texts)
    return words > (0.8 * first_words if second.finish_reason == "stop" else first_words)


def _on_the_page(block: Block, picture: Picture) -> Block:
    """The block with its box in the units of the page as sent, and not in shares of the canvas."""
    if not block.box:
        return block
    (width, height), (across, down) = picture.size, picture.coverage
    left, right = (min(1, share / across) * width for share in block.box[::2])
    top, bottom = (min(1, share / down) * height for share in block.box[1::2])
    return block._replace(box=(left, top, right, bottom))


def _checked(
    page: ParsedPage, answer: Answer, context: Context, has_own_prompt: bool
) -> ParsedPage:
    """The page put right from its own words, if it has any. `answer` gets the warnings."""
    [(file, picture, _)], reader = context.media.pictures(), context.media.pages
    try:
        if not (words := reader.page(file, picture)):
            return page
        # A caller's own prompt may ask for a translation, or for only a part of the page.
        proof = proofread(
            *page,
            words,
            may_correct=not has_own_prompt,
            is_whole=not has_own_prompt and answer.finish_reason == "stop",
            deadline=reader.reader.allowance.deadline,
        )
    except (RequestError, TimeoutError) as error:
        cause = error.message if isinstance(error, RequestError) else "The deadline came."
        message = f"Page {picture.page} was not checked against its words. {cause}"
        answer.notices.append(Notice("page_text_left_out", message))
        return page
    if corrected := [finding for finding in proof.findings if finding.is_corrected]:
        message = f"Page {picture.page} was put right from the PDF's text: {_listed(corrected)}."
        answer.notices.append(Notice("page_corrected", message))
    if differing := [finding for finding in proof.findings if not finding.is_corrected]:
        message = f"Page {picture.page} differs from its words. Check it: {_listed(differing)}."
        answer.notices.append(Notice("page_differs", message))
    return ParsedPage(proof.blocks, tuple(proof.margins))


def _listed(findings: list[Finding]) -> str:
    messages = [*dict.fromkeys(finding.message for finding in findings)]
    more = len(messages) - _MOST_FINDINGS
    return "; ".join(messages[:_MOST_FINDINGS]) + (f"; and {more} more" if more > 0 else "")


def _set_page(answer: Answer, blocks: Sequence[Block], margins: Sequence[str], form: str) -> None:
    answer.text = write(blocks, form)
    answer.reply.blocks = [_in_reply(block, form) for block in blocks]
    if margins:
        answer.reply.margins = [*margins]


def _in_reply(block: Block, form: str) -> PageBlock:
    """A block as `result` has it, though a heading's level is not spelt in its text."""
    text = write_block(block, form)
    if block.kind == "heading" and form == "markdown":
        text = text.partition(" ")[2]
    box = [round(edge) for edge in block.box] if block.box else None
    return PageBlock(kind=block.kind, text=text, level=block.level, box=box)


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
