"""The pages' own words as a witness to an answer: they weigh its opinions, and expose misreadings.

A doubtful field is put to a vote. The JSON and each plain question vote with their probability, and
a value that is not printed counts little. The print beside a known caption votes too.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import regex

from processing.errors import Notice, quoted
from processing.page import Page

from ..contract.pointers import Path
from ..contract.request import Logprob
from .bill_fields import (
    ISSUER,
    Caption,
    find_caption,
    is_issue_date,
    is_issuer,
    is_total,
    largest_total,
    only_date,
    without_registration,
)
from .confidence import Leaf
from .conversion import Reading, is_misconverted
from .fields import DOUBTFUL, AnswerFields, Field, Opinion, is_same
from .plain_question import asking_for, stated_value
from .roles import Role, role_of
from .sources import SourceFinder
from .unprinted import is_beyond_ocr, is_unprinted

_BEYOND_DOUBT = 0.99  # for printed values, since a model is often fairly sure of the wrong line
_ROUNDING = 1.02  # a total before its rounding may be so much larger
_UNPRINTED_WEIGHT = 0.25  # not nothing, as OCR errs too
# A caption outvotes a model that is in doubt, but is not enough alone to spare a value its review.
_CAPTION_WEIGHT, _CAPTION_SCORE = 3.0, 0.8
# A bill's only date outvotes just the dates that a model made up with little conviction.
_ONLY_DATE_WEIGHT, _ONLY_DATE_SCORE = 0.1, 0.5


class _Vote(NamedTuple):
    opinion: Opinion
    weight: float
    is_caption: bool = False


class Witness:
    """For one answer. `finder` searches its `pages`, whose every word was read.

    A field that the caller has explained means what they say, so it gets no hints. That is every
    field with a prompt, and one with a description unless the schema `is_ours`.
    """

    def __init__(
        self,
        fields: AnswerFields,
        finder: SourceFinder,
        pages: Sequence[Page],
        has_prompt: bool,
        is_ours: bool,
    ) -> None:
        self._fields, self._finder = fields, finder
        self._text = "\n".join(page.text for page in pages)
        self._is_by_ocr = any(page.origin == "ocr" for page in pages)
        self._has_prompt, self._is_ours = has_prompt, is_ours
        self._is_bill = any(role_of(field.leaf.path) is Role.SUM for field in fields)
        self._votes: dict[Path, list[_Vote]] = {}

    def doubtful(self) -> list[Leaf]:
        """The fields that are worth a plain question, the most doubtful first."""
        return self._fields.doubtful(self._doubt)

    def question(self, leaf: Leaf) -> str:
        if self._is_issuer(leaf.path):
            return asking_for(ISSUER)
        caption = self._caption(leaf.path)
        return asking_for(caption.text) if caption else self._fields.question(leaf)

    def consider(self, leaf: Leaf, answer: list[Logprob]) -> None:
        """Count a plain question's answer, and give the field the value with the most votes."""
        opinion = self._opinion(leaf, *stated_value(answer))
        if leaf.path not in self._votes:
            self._votes[leaf.path] = [*self._json_vote(leaf, opinion), *self._caption_vote(leaf)]
        votes = self._votes[leaf.path]
        if opinion:
            votes.append(self._vote(leaf, opinion, opinion.score))
        if all(self._lacks(leaf.path, vote.opinion.reading.value) for vote in votes):
            votes = [*votes, *self._only_date_vote(leaf)]
        if votes:
            self._fields.adopt(leaf, *_elected(votes))

    def mark_unprinted(self) -> list[Notice]:
        """Take the confidence of each value that should be printed and is not, and warn of it."""
        notices = []
        for field in self._fields:
            if field.reading and self._lacks(field.leaf.path, value := field.reading.value):
                field.score, pointer = 0.0, field.leaf.pointer
                message = f"{quoted(pointer, 200)} is {quoted(value)}, which is not printed."
                if nearest := self._finder.nearest(value):
                    message += f" The nearest that is printed is {quoted(nearest)}."
                notices.append(Notice("value_not_printed", message, pointer))
        return notices

    def doubt_part_totals(self) -> None:
        """Halve the confidence of a total if a larger one is printed, such as that with tax."""
        for field in self._fields:
            path, value = field.leaf.path, field.reading and field.reading.value
            if is_total(path) and isinstance(value, int | float) and not self._is_explained(path):
                largest = largest_total(self._text, self._fields.conventions)
                field.score /= 2 if largest > abs(value) * _ROUNDING else 1

    def _doubt(self, field: Field) -> float:
        """How far a field's score is below what would spare it a question."""
        path, value = field.leaf.path, field.reading and field.reading.value
        if self._lacks(path, value):
            return 1.0
        is_printed = isinstance(value, str | int | float) and self._finder.is_printed(value, path)
        return (_BEYOND_DOUBT if is_printed else DOUBTFUL) - field.score

    def _lacks(self, path: Path, value: object) -> bool:
        if self._fields.is_listed(path) or (self._is_by_ocr and is_beyond_ocr(value)):
            return False
        return is_unprinted(path, value, self._fields.description(path) or "", self._finder)

    def _is_explained(self, path: Path) -> bool:
        return self._has_prompt or bool(self._fields.description(path) and not self._is_ours)

    def _is_issuer(self, path: Path) -> bool:
        return self._is_bill and is_issuer(path) and not self._is_explained(path)

    def _caption(self, path: Path) -> Caption | None:
        return None if self._is_explained(path) else find_caption(path, self._text)

    def _opinion(self, leaf: Leaf, text: str, score: float) -> Opinion | None:
        text = without_registration(text) if self._is_issuer(leaf.path) else text
        return self._fields.opinion(leaf, text, score)

    def _vote(self, leaf: Leaf, opinion: Opinion, weight: float) -> _Vote:
        is_lacking = self._lacks(leaf.path, opinion.reading.value)
        return _Vote(opinion, weight * _UNPRINTED_WEIGHT if is_lacking else weight)

    def _json_vote(self, leaf: Leaf, second: Opinion | None) -> list[_Vote]:
        """There is none if the JSON is only a wrong conversion of the `second` opinion's print."""
        field = self._fields[leaf.path]
        if not (reading := field.reading):
            return []
        differs = second and not is_same(reading.value, second.reading.value)
        if differs and second and second.text and is_misconverted(leaf.spelling, second.text):
            return []
        if self._is_issuer(leaf.path) and isinstance(reading.value, str):
            reading = Reading(without_registration(reading.value))
        # Unless it is sure, JSON counts less: small models fill a key with the page's next line.
        return [self._vote(leaf, Opinion(reading, field.score, field.printed), field.score**2)]

    def _caption_vote(self, leaf: Leaf) -> list[_Vote]:
        caption = self._caption(leaf.path)
        if not (caption and caption.value):
            return []
        opinion = self._fields.opinion(leaf, caption.value, _CAPTION_SCORE)
        if opinion and opinion.text is None and not regex.fullmatch(r"\S+", caption.value):
            return []  # nothing says where among these words the value ends
        return [_Vote(opinion, _CAPTION_WEIGHT, is_caption=True)] if opinion else []

    def _only_date_vote(self, leaf: Leaf) -> list[_Vote]:
        if not (self._is_bill and is_issue_date(leaf.path)) or self._is_explained(leaf.path):
            return []
        printed = only_date(self._text, self._fields.conventions)
        opinion = self._fields.opinion(leaf, printed, _ONLY_DATE_SCORE) if printed else None
        return [_Vote(opinion, _ONLY_DATE_WEIGHT)] if opinion else []


def _elected(votes: list[_Vote]) -> tuple[Opinion, float]:
    """The opinion with the most votes, and the confidence that it deserves."""

    def backers(vote: _Vote) -> list[_Vote]:
        value = vote.opinion.reading.value
        return [other for other in votes if is_same(other.opinion.reading.value, value)]

    ayes = max(map(backers, reversed(votes)), key=_weight)
    winner = max((vote.opinion for vote in ayes), key=lambda each: (bool(each.text), each.score))
    scores = [vote.opinion.score for vote in ayes]
    # A figure's probability is split among its spellings, so agreement adds to it. The model's
    # opinions of a text share their doubt of where it starts and ends, so two add nothing.
    is_figure = not isinstance(winner.reading.value, str) or winner.text is not None
    if is_figure or len(ayes) > 2 or any(vote.is_caption for vote in ayes):
        support = 1 - math.prod(1 - score for score in scores)
    else:
        support = max(scores)
    # Squared, so that a weak dissent costs little and a strong one much.
    dissent = _weight(votes) - _weight(ayes)
    share = _weight(ayes) ** 2 / (_weight(ayes) ** 2 + dissent**2) if dissent > 0 else 1
    return winner, support * share


def _weight(votes: list[_Vote]) -> float:
    return sum(vote.weight for vote in votes)
