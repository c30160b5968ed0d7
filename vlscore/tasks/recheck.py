"""`recheck`: a plain question about each doubtful field, which small models answer far better."""

from plugins.markup import Message
from processing.errors import RequestError

from ..contract.request import Question
from ..extraction.confidence import Leaf
from ..extraction.fields import DOUBTFUL, AnswerFields
from ..extraction.witness import Witness
from ..invoices.presets import ESSENTIALS
from .base import Context, Turn, Turns, instructed
from .page_text import with_page_text
from .steps import ShortAnswer

MOST_RECHECKED = 8  # fields of one answer
RECHECK_TOKENS = 40


class Recheck:
    """The questions about one answer. With a `witness`, the pages' words weigh their answers."""

    def __init__(
        self, question: Question, context: Context, fields: AnswerFields, witness: Witness | None
    ) -> None:
        self._question, self._context, self._fields = question, context, fields
        self._judge = witness or fields

    def turns(self, page_text: str) -> Turns[bool]:
        """Returns whether every question was answered in time."""
        leaves = self._judge.doubtful()
        if self._question.fields.preset:  # its details must not crowd out the total or the date
            leaves.sort(key=lambda leaf: leaf.path[0] not in ESSENTIALS)
        leaves = leaves[:MOST_RECHECKED]
        in_time = yield from self._ask(leaves, page_text)
        if page_text and in_time:
            # A model that is shown OCR's mistakes copies them, so the picture has its own say.
            unsure = [leaf for leaf in leaves if self._fields[leaf.path].score < DOUBTFUL]
            in_time = yield from self._ask(unsure, "")
        return in_time

    def _ask(self, leaves: list[Leaf], page_text: str) -> Turns[bool]:
        asked = []
        for leaf in leaves:
            messages = with_page_text(self._messages(self._judge.question(leaf)), page_text)
            try:
                asked.append((leaf, ShortAnswer(messages, self._context, RECHECK_TOKENS)))
            except RequestError:  # the context has no room
                continue
        yield Turn([step for _, step in asked])

        for leaf, step in asked:
            if step.finish_reason == "stop":
                self._judge.consider(leaf, step.tokens)
        return all(step.finish_reason != "deadline" for _, step in asked)

    def _messages(self, text: str) -> list[Message]:
        messages = self._question.messages
        # Our own prompt asks for everything, and would distract.
        if not (self._question.fields.prompt or "").strip():
            pictures = [part for part in messages[-1]["content"] if part["type"] != "text"]
            messages = [*messages[:-1], messages[-1] | {"content": pictures}]
        return instructed(messages, text)
