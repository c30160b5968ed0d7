"""`labels`: how likely the model is to answer with each whole label, and then stop."""

from collections.abc import Collection, Iterable

import numpy as np

from processing.errors import RequestError

from ..contract.request import Classify, Delta, Question
from ..engine.jobs import Finished, Inference, Score, Token
from .base import Context, Responder, instructed

_YES_OR_NO = ("yes", "no")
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


class Classification(Responder):
    def __init__(self, question: Question, task: Classify, context: Context) -> None:
        super().__init__(question)
        self._labels, self._multiple = list(task.labels), task.multiple
        text_processor = context.text_processor
        described = [f"{label} ({text})" if text else label for label, text in task.labels.items()]
        if task.multiple:
            asks = [f"Does this label apply: {label}? Answer yes or no." for label in described]
        else:
            asks = [f"Answer with exactly one of these labels: {', '.join(described)}."]
        self._choices = list(_YES_OR_NO) if task.multiple else self._labels
        owners, marks = spellings(self._choices), [*_LINE_ENDS]
        if _point_may_continue(owners):  # then it is a full stop only if the answer ends there
            owners = {f"{spelling}.": label for spelling, label in owners.items()} | owners
        else:
            marks.append(".")
        self._owners = np.array([self._choices.index(label) for label in owners.values()])
        continuations = [text_processor.encode(spelling) for spelling in owners]
        endings = sorted(
            text_processor.stops
            | {ids[0] for mark in marks if len(ids := text_processor.encode(mark)) == 1}
        )
        for ask in asks:
            # A label is scored as the answer's first words, so there is no reasoning before it.
            prompt, visuals = text_processor.prompt(
                instructed(question.messages, ask), context.media, False
            )
            self.inferences.append(Score(prompt, visuals, continuations, endings))
        self._shares: list[list[float]] = []
        self._least_mass = 1.0

    def take(self, inference: Inference, event: Token | Finished) -> list[Delta]:
        assert isinstance(event, Finished)
        scores = np.array(event.scores)
        if not np.isfinite(scores.max()):
            self.close(RequestError.internal())
            return []
        mass = np.bincount(self._owners, np.exp(scores - scores.max()), len(self._choices))
        self._shares.append((mass / mass.sum()).tolist())
        self._least_mass = min(self._least_mass, float(np.exp(scores).sum()))
        if len(self._shares) < len(self.inferences):
            return []
        shares = [yes for yes, _ in self._shares] if self._multiple else self._shares[0]
        self.answer.text = self._labels[int(np.argmax(shares))]
        self.answer.fields = {
            "probabilities": dict(zip(self._labels, shares, strict=True)),
            "label_mass": self._least_mass,
        }
        self.close()
        return [Delta(content=self.answer.text)]

    def run_out_of_time(self) -> list[Delta]:
        message = "The deadline came before every label was scored. Raise `deadline_ms`, or retry."
        self.close(RequestError("overloaded", message, "deadline_ms"))
        return []
