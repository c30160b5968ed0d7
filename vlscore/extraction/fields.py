"""A JSON answer on its way to `data`: printed values converted, and second opinions weighed."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, Self

from processing.errors import Notice, quoted

from ..contract.pointers import Path
from ..contract.request import Logprob
from ..schema.schema import Schema
from ..text.loop_breaker import is_loop
from ..values.amounts import as_decimal
from ..values.conventions import Conventions
from ..values.dates import iso_date
from ..values.text import fold
from .arithmetic import settled_by_arithmetic
from .confidence import Leaf, probability
from .conversion import (
    MAYBE_A_START,
    Converter,
    Reading,
    is_misconverted,
    json_number,
    possible_amounts,
)
from .plain_question import plain_question, stated_value
from .roles import name_of

DOUBTFUL = 0.9  # a field that scores less is asked for again
_CREDIBLE = 0.01  # a second answer that scores less replaces nothing
_MOST_WORDS = 10  # a longer string is the model's own prose, which a short answer must not replace
# A model that converts a date itself knows nothing of `locale`.
_MAYBE_SWAPPED = re.compile(r"\d{4}-\d\d-(0\d|1[012])")
_NOTHING = re.compile(r"\W*(n\W?a|none|null|nil|unknown|not [a-z]+)?\W*", re.I)


@dataclass
class Field:
    """One leaf of the answer, and what we make of it."""

    leaf: Leaf
    reading: Reading | None  # None for printed text that is not what the schema asks for
    score: float
    looped: bool = False
    printed: str | None = None  # the date or amount as the document prints it, if that is known


class Opinion(NamedTuple):
    """A value that the model gave for a field."""

    reading: Reading
    score: float
    text: str | None  # as it was printed, if it is a date or an amount


class AnswerFields:
    """The fields of one JSON answer.

    With `as_printed`, its dates and amounts are converted, by `locale` and by what the answer's
    other values and the text of its `pages` show.
    """

    def __init__(
        self,
        text: str,
        leaves: list[Leaf],
        schema: Schema,
        *,
        as_printed: bool,
        locale: str | None = None,
        pages: Sequence[str] = (),
    ) -> None:
        self._text, self._schema = text, schema
        self._top: Any = [json.loads(text)]  # in a list, so that a bare scalar can be replaced too
        self._parts: dict[Path, Any] = {(): schema.root}
        self._fields: dict[Path, Field] = {}
        for leaf in [leaf for leaf in leaves if self._holds(leaf)]:
            value, looped = json.loads(leaf.spelling), is_loop(leaf.tokens)
            score = 0.0 if looped else probability(leaf.tokens)
            self._fields[leaf.path] = Field(leaf, Reading(value), score, looped)
        self._converter = Converter([*filter(None, pages)], locale, self._stated_currency())
        self._copies: list[str] = []  # each date and amount that the model has copied
        if as_printed:
            self._convert()

    def __getitem__(self, path: Path) -> Field:
        return self._fields[path]

    def __iter__(self) -> Iterator[Field]:
        return iter(self._fields.values())

    @property
    def conventions(self) -> Conventions:
        return self._converter.conventions

    @property
    def data(self) -> Any:
        return self._top[0]

    @property
    def unread(self) -> list[Field]:
        return [field for field in self._fields.values() if field.reading is None]

    def text(self) -> str:
        """The JSON of `data`, as the model spelt it if nothing has changed."""
        is_unchanged = json.loads(self._text) == self.data
        return self._text if is_unchanged else json.dumps(self.data, ensure_ascii=False)

    def confidence(self) -> dict[str, float]:
        return {field.leaf.pointer: field.score for field in self._fields.values()}

    def notices(self) -> list[Notice]:
        found = []
        for field in self._fields.values():
            if field.looped:
                ended = "was stuck in a loop, and was ended."
                found.append(_notice("value_cut_short", field.leaf, ended))
            elif field.reading and field.reading.notice:
                found.append(field.reading.notice)
        return found

    def doubtful(self, doubt: Callable[[Field], float] | None = None) -> list[Leaf]:
        """The fields that are worth a plain question, the most doubtful first.

        `doubt` says how far a field's score falls short of one that needs no question.
        """
        doubt = doubt or (lambda field: DOUBTFUL - field.score)
        # No plain question tells one item of a list from the next.
        single = [f for path, f in self._fields.items() if path and int not in map(type, path)]
        doubts = [(doubt(field) if field.reading else math.inf, field) for field in single]
        doubts.sort(key=lambda pair: -pair[0])
        return [field.leaf for size, field in doubts if self._is_doubtful(field, size > 0)]

    def question(self, leaf: Leaf) -> str:
        return plain_question(leaf.path, self.description(leaf.path))

    def description(self, path: Path) -> str | None:
        notes = (facet.get("description") for facet in self._schema.facets(self._part(path)))
        return next(filter(None, notes), None)

    def is_listed(self, path: Path) -> bool:
        """Whether the schema lists the values, so that the model chose and did not copy."""
        facets = self._schema.facets(self._part(path))
        return any(facet.keys() & {"enum", "const"} for facet in facets)

    def opinion(self, leaf: Leaf, text: str, score: float) -> Opinion | None:
        """Printed text as an opinion of the field, if it is credible and fits the schema."""
        is_short = 0 < len(text.split()) <= _MOST_WORDS
        is_credible = is_short and (score >= _CREDIBLE or not self[leaf.path].reading)
        if not is_credible or not (reading := self._read(leaf, text)):
            return None
        is_figure = self._is_date(leaf.path) or not isinstance(reading.value, str)
        return Opinion(reading, score, text if is_figure else None)

    def consider(self, leaf: Leaf, answer: list[Logprob]) -> None:
        """Take a plain question's answer in place of the field, if the model is surer of it."""
        if not (second := self.opinion(leaf, *stated_value(answer))):
            return
        field = self[leaf.path]
        is_misread = second.text is not None and is_misconverted(leaf.spelling, second.text)
        if field.reading and is_same(field.reading.value, second.reading.value):
            self.adopt(leaf, second, 1 - (1 - field.score) * (1 - second.score))
        elif not field.reading or second.score > field.score or is_misread:
            self.adopt(leaf, second, second.score)

    def adopt(self, leaf: Leaf, opinion: Opinion, score: float) -> None:
        """Give the field an opinion's value and that score, unless the schema forbids it."""
        field = self[leaf.path]
        if (first := field.reading) and is_same(first.value, opinion.reading.value):
            field.score = score
            if field.printed and not iso_date(field.printed):
                return  # the first copy stands, since the second may show less
            self._set(field, first._replace(notice=opinion.reading.notice))
        else:
            was_valid = not self._schema.fault(self.data)
            self._set(field, opinion.reading)
            if was_valid and self._schema.fault(self.data):  # a rule that ties fields together
                return self._set(field, first)
            field.score, field.looped, field.printed = score, False, None
        if opinion.text is not None:
            field.printed = opinion.text
            self._copies.append(opinion.text)
            self._reconvert()

    def drop_unread(self) -> None:
        """Null in place of each unread value, for a schema that allows null throughout."""
        for field in self.unread:
            field.score = 0.0
            self._set(field, _dropped(field.leaf))

    def completed_by(self, strict: Self) -> Self:
        """With unread values taken from an answer that copied nothing, or else that answer."""
        for field in self.unread:
            if not (other := strict._fields.get(field.leaf.path)):
                return strict
            field.score = min(field.score, other.score)
            guessed = f"{_misfit(field.leaf)}. Its value is the model's guess."
            value = other.reading and other.reading.value
            self._set(field, Reading(value, _notice("value_guessed", field.leaf, guessed)))
        return strict if self._schema.fault(self.data) else self

    def _set(self, field: Field, reading: Reading | None) -> None:
        field.reading = reading
        if reading:
            *steps, last = 0, *field.leaf.path
            reduce(getitem, steps, self._top)[last] = reading.value

    def _holds(self, leaf: Leaf) -> bool:
        """False for a value that a repeat of its key has replaced."""
        try:
            return bool(reduce(getitem, leaf.path, self.data) == json.loads(leaf.spelling))
        except (LookupError, TypeError):
            return False

    def _part(self, path: Path) -> Any:
        """The subschema of the value at `path`."""
        if path not in self._parts:
            self._parts[path] = self._schema.child(self._part(path[:-1]), path[-1])
        return self._parts[path]

    def _is_date(self, path: Path) -> bool:
        return any(part.get("format") == "date" for part in self._schema.facets(self._part(path)))

    def _is_converted(self, path: Path, text: str) -> bool:
        """Whether a string stands for a date or an amount, and not for itself."""
        part, is_date = self._part(path), self._is_date(path)
        if is_date and iso_date(text):  # it may be misconverted, or of another calendar
            return not self.is_listed(path)
        is_candidate = is_date or "number" in self._schema.types(part)
        return is_candidate and self._schema.fault(text, part) is not None

    def _is_doubtful(self, field: Field, is_unsure: bool) -> bool:
        leaf, value = field.leaf, json.loads(field.leaf.spelling)
        if field.reading is None or field.looped:
            return True
        if type(value) not in (str, int, float) or field.reading.value in (None, ""):
            return False  # asked for what is not there, a model would make it up
        if self.is_listed(leaf.path):
            return False
        if isinstance(value, str):
            may_be_swapped = self._is_date(leaf.path) and _MAYBE_SWAPPED.fullmatch(value)
            return (is_unsure and len(value.split()) <= _MOST_WORDS) or bool(may_be_swapped)
        return is_unsure or bool(MAYBE_A_START.fullmatch(leaf.spelling))

    def _stated_currency(self) -> str | None:
        """What the answer's own fields give as the currency, if they agree. A code beats a sign."""
        paths = [path for path in self._fields if "currency" in name_of(path)]
        values = {value for path in paths if isinstance(value := self._written(path), str)}
        values = {value for value in values if re.fullmatch("[A-Z]{3}", value)} or values
        return values.pop() if len(values) == 1 else None

    def _written(self, path: Path) -> Any:
        return json.loads(self._fields[path].leaf.spelling)

    def _convert(self) -> None:
        converter = self._converter
        for path, field in self._fields.items():
            if isinstance(value := self._written(path), str) and self._is_converted(path, value):
                field.printed = value
                self._copies.append(value)
        converter.learn_from(self._copies)
        for path, field in self._fields.items():
            leaf, value = field.leaf, self._written(path)
            if field.printed is not None:
                field.printed = converter.printed_date(value) or value
                self._set(field, self._read(leaf, field.printed) or self._absent(leaf, value))
            elif type(value) in (int, float) and not self.is_listed(path):
                self._convert_number(field)
        self._weigh_arithmetic()

    def _convert_number(self, field: Field) -> None:
        """Hold a number that the model wrote as JSON to what the document prints."""
        leaf, converter = field.leaf, self._converter
        if printed := converter.printed_number(leaf.spelling):
            if reading := self._read(leaf, printed):
                field.printed = printed
                self._set(field, reading)
        elif amounts := converter.unseen_number(leaf.path, leaf.spelling):
            self._set(field, self._number(leaf, amounts, leaf.spelling) or field.reading)

    def _reconvert(self) -> None:
        """Read the doubtful values again, since a second answer shows more of the document."""
        doubts = [f for f in self._fields.values() if f.printed and f.reading and f.reading.notice]
        if doubts:
            self._converter.learn_from(self._copies)
        for field in doubts:
            self._set(field, self._read(field.leaf, field.printed or "") or field.reading)
        self._weigh_arithmetic()

    def _weigh_arithmetic(self) -> None:
        readings: dict[Path, list[Decimal]] = {}
        for path, field in self._fields.items():
            if field.reading and type(field.reading.value) in (int, float):
                text = field.printed or (field.leaf.spelling if field.reading.notice else "")
                readings[path] = possible_amounts(path, text) or [as_decimal(field.reading.value)]
        for path, size in settled_by_arithmetic(readings).items():
            field = self._fields[path]
            assert field.reading
            taken, text = as_decimal(field.reading.value), field.printed or field.leaf.spelling
            amounts = [each for each in self._converter.amounts(path, text) if abs(each) == size]
            if not amounts:  # against the conventions, which is worth a warning
                amounts = [size.copy_sign(taken), *([taken] if field.printed else [])]
            self._set(field, self._number(field.leaf, amounts, text) or field.reading)

    def _read(self, leaf: Leaf, text: str) -> Reading | None:
        """Printed text as the field's value, if the schema allows that."""
        part = self._part(leaf.path)
        types = self._schema.types(part)
        if is_date := self._is_date(leaf.path):
            days = [day for day in self._converter.dates(text) if not self._schema.fault(day, part)]
            days.sort(key=lambda day: f'"{day}"' != leaf.spelling)  # the model's own choice first
            if days:
                return self._converter.likeliest(days, leaf.path, text)
        if "integer" in types and not (leaf.spelling.startswith('"') and "string" in types):
            amounts = self._converter.amounts(leaf.path, text)
            if leaf.spelling not in text:  # so the model converted it, and its choice comes first
                amounts.sort(key=lambda amount: str(amount) != leaf.spelling)
            return self._number(leaf, amounts, text)
        return None if is_date or self._schema.fault(text, part) else Reading(text)

    def _number(self, leaf: Leaf, amounts: list[Decimal], text: str) -> Reading | None:
        part = self._part(leaf.path)
        numbers = [n for n in map(json_number, amounts) if not self._schema.fault(n, part)]
        return self._converter.likeliest(numbers, leaf.path, text) if numbers else None

    def _absent(self, leaf: Leaf, text: str) -> Reading | None:
        """Null, where that is allowed, for words with no digit. All but "N/A" get a warning."""
        if re.search(r"\d", text) or self._schema.fault(None, self._part(leaf.path)):
            return None
        return Reading(None) if _NOTHING.fullmatch(text) else _dropped(leaf)


def _notice(code: str, leaf: Leaf, predicate: str) -> Notice:
    return Notice(code, f"{quoted(leaf.pointer, 200)} {predicate}", leaf.pointer)


def _misfit(leaf: Leaf) -> str:
    return f"was read as {quoted(leaf.spelling)}, which does not fit the schema"


def _dropped(leaf: Leaf) -> Reading:
    return Reading(None, _notice("value_dropped", leaf, f"{_misfit(leaf)}, and was left empty."))


def is_same(first: Any, second: Any) -> bool:
    if isinstance(first, str) and isinstance(second, str):
        return fold(first).rstrip(".") == fold(second).rstrip(".")
    return bool(first == second)
