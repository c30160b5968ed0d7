"""`labels`: how likely the model is to answer with each whole label, and then stop."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from processing.errors import RequestError

from ..contract.reply import Reply
from ..contract.request import Answer, Classify, Delta, Question
from ..text.processor import TextProcessor
from .base import Context, Turn, Turns, instructed
from .steps import Scoring

_YES_OR_NO = ["yes", "no"]
_LINE_ENDS = ("\n", ".\n")


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """The ways in which a model may write the labels, each with the label that it stands for."""
    owners = {label: label for label in labels}
    for label in list(owners):
        for spelling in label[:1].upper() + label[1:], label.lower():
            owners.setdefault(spelling, label)
    return {f" {spelling}": label for spelling, label in owners.items()} | owners


def _point_may_continue(labels: Collection[str]) -> bool:
    """Whether a point after a label may be no full stop: 1 and 1.5, or St and St. Louis."""
    stems = {label[:at] for label in labels for at, mark in enumerate(label) if mark == "."}
    return any(label in stems or label[-1].isdecimal() for label in labels)


class Choices:
    """Texts that the model chooses among, as the tokens of each way to spell them."""

    def __init__(self, texts: list[str], text_processor: TextProcessor) -> None:
        owners, marks = spellings(texts), [*_LINE_ENDS]
        if _point_may_continue(owners):  # then it is a full stop only if the answer ends there
            owners = {f"{spelling}.": text for spelling, text in owners.items()} | owners
        else:
            marks.append(".")
        self._count = len(texts)
        self._owners = np.array([texts.index(text) for text in owners.values()])
        self.candidates = [text_processor.encode(spelling) for spelling in owners]
        mark_ids = {ids[0] for mark in marks if len(ids := text_processor.encode(mark)) == 1}
        self.endings = sorted(text_processor.stops | mark_ids)

    def shares(self, logprobs: Sequence[float]) -> list[float]:
        """Each text's probability among the texts, from the logprobs of `candidates`."""
        scores = np.array(logprobs)
        if not np.isfinite(scores.max()):
            raise RequestError.internal()
        mass = np.bincount(self._owners, np.exp(scores - scores.max()), self._count)
        return [float(share) for share in mass / mass.sum()]


def classify(question: Question, task: Classify, context: Context) -> Turns[Answer]:
    """Score the labels against each other or, with `multi_label`, ask yes or no of each."""
    labels, each_alone = list(task.labels), question.fields.multi_label
    described = [f"{label} ({text})" if text else label for label, text in task.labels.items()]
    if each_alone:
        asks = [f"Does this label apply: {label}? Answer yes or no." for label in described]
    else:
        asks = [f"Answer with exactly one of these labels: {', '.join(described)}."]
    choices = Choices(_YES_OR_NO if each_alone else labels, context.text_processor)
    steps = [
        Scoring(instructed(question.messages, ask), context, choices.candidates, choices.endings)
        for ask in asks
    ]
    yield Turn(steps)

    if any(step.finish_reason == "deadline" for step in steps):
        message = "The deadline came before every label was scored. Raise `deadline_ms`, or retry."
        raise RequestError("overloaded", message, "deadline_ms")
    shares = [choices.shares(step.logprobs) for step in steps]
    probabilities = [yes for yes, _ in shares] if each_alone else shares[0]
    best = labels[int(np.argmax(probabilities))]
    yield Delta(content=best)
    reply = Reply(
        probabilities=dict(zip(labels, probabilities, strict=True)),
        label_mass=min(1.0, *(float(np.exp(step.logprobs).sum()) for step in steps)),
    )
    if each_alone:
        reply.multi_label = True
    return Answer(best, reply=reply)
