"""A JSON answer on its way to `data`: printed values converted, and second opinions weighed."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, Self

from processing.errors import Notice, quoted

from ..contract.request import Extract, Logprob
from ..schema.schema import Schema
from ..text.loop_breaker import is_loop
from ..values.printed import amounts, dates, plain, tidied
from .confidence import Leaf, Path, probability
from .plain_question import plain_question, stated_value

_DOUBTFUL = 0.9  # a field that scores less is asked for again
_CREDIBLE = 0.01  # a second answer that scores less replaces nothing
_MOST_WORDS = 10  # a longer string is the model's own prose, which a short answer must not replace
# JSON has no room for the rest of 1,234.50 or 1.234,50, so such a number may be only a start.
_MAYBE_A_START = re.compile(r"-?\d+|-?\d{1,3}\.\d{3}")

# A model that converts a date itself knows nothing of `locale`.
_MAYBE_SWAPPED = re.compile(r"\d{4}-\d\d-(0\d|1[012])")


class Reading(NamedTuple):
    value: Any
    notice: Notice | None = None


@dataclass
class Field:
    leaf: Leaf
    reading: Reading | None  # None for printed text that is not what the schema asks for
    score: float
    looped: bool = False


class Draft:
    def __init__(self, text: str, leaves: list[Leaf], schema: Schema, task: Extract) -> None:
        self._text, self._schema, self._locale = text, schema, task.locale
        self._top: Any = [json.loads(text)]  # in a list, so that a bare scalar can be replaced too
        self._parts: dict[Path, Any] = {(): schema.root}
        self._fields: dict[Path, Field] = {}
        for leaf in [leaf for leaf in leaves if self._holds(leaf)]:
            value, looped = json.loads(leaf.spelling), is_loop(leaf.tokens)
            field = Field(leaf, Reading(value), 0.0 if looped else probability(leaf.tokens), looped)
            self._fields[leaf.path] = field
            if task.as_printed and isinstance(value, str) and self._is_converted(leaf, value):
                self._set(field, self._read(leaf, value) or self._absent(leaf, value))

    @property
    def data(self) -> Any:
        return self._top[0]

    @property
    def unread(self) -> list[Field]:
        return [field for field in self._fields.values() if field.reading is None]

    def text(self) -> str:
        """The JSON of `data`, as the model spelt it if nothing has changed."""
        is_same = json.loads(self._text) == self.data
        return self._text if is_same else json.dumps(self.data, ensure_ascii=False)

    def confidence(self) -> dict[str, float]:
        return {field.leaf.pointer: field.score for field in self._fields.values()}

    def notices(self) -> list[Notice]:
        found = []
        for field in self._fields.values():
            if field.looped:
                message = f"{quoted(field.leaf.pointer, 200)} was stuck in a loop, and was ended."
                found.append(Notice("value_cut_short", message))
            elif field.reading and field.reading.notice:
                found.append(field.reading.notice)
        return found

    def doubtful(self) -> list[Leaf]:
        """The fields that are worth a plain question, the most doubtful first."""
        fields = [field for field in self._fields.values() if self._is_doubtful(field)]
        return [field.leaf for field in sorted(fields, key=lambda f: f.score if f.reading else -1)]

    def question(self, leaf: Leaf) -> str:
        notes = (facet.get("description") for facet in self._schema.facets(self._part(leaf.path)))
        return plain_question(leaf.path, next(filter(None, notes), None))

    def consider(self, leaf: Leaf, answer: list[Logprob]) -> None:
        """Take a plain question's answer in place of the field, if the model is surer of it."""
        field, (text, score) = self._fields[leaf.path], stated_value(answer)
        is_credible = (score >= _CREDIBLE or not field.reading) and 0 < len(
            text.split()
        ) <= _MOST_WORDS
        if not is_credible or not (second := self._read(leaf, text)):
            return
        first = field.reading
        if first and _same(first.value, second.value):
            field.score = 1 - (1 - field.score) * (1 - score)
            self._set(field, first._replace(notice=second.notice))
        elif not first or score > field.score or _misconverts(leaf.spelling, text):
            before = field.reading, field.score, field.looped
            was_valid = not self._schema.fault(self.data)
            field.score, field.looped = score, False
            self._set(field, second)
            if was_valid and self._schema.fault(self.data):  # a rule that ties fields together
                field.score, field.looped = before[1:]
                self._set(field, before[0])

    def drop_unread(self) -> None:
        """Null in place of each unread value, for a schema that allows null throughout."""
        for field in self.unread:
            message = (
                f"{quoted(field.leaf.pointer, 200)} was read as {quoted(field.leaf.spelling)}, "
                "which does not fit the schema, and was left empty."
            )
            field.score = 0.0
            self._set(field, Reading(None, Notice("value_dropped", message)))

    def completed_by(self, strict: Self) -> Self:
        """With unread values taken from a draft that needed no converting, or else that draft."""
        for field in self.unread:
            if not (other := strict._fields.get(field.leaf.path)):
                return strict
            field.score = min(field.score, other.score)
            message = (
                f"{quoted(field.leaf.pointer, 200)} was read as {quoted(field.leaf.spelling)}, "
                "which does not fit the schema. Its value is the model's guess."
            )
            value = other.reading and other.reading.value
            self._set(field, Reading(value, Notice("value_guessed", message)))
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

    def _is_converted(self, leaf: Leaf, text: str) -> bool:
        """Whether a string stands for a date or an amount, and not for itself."""
        part = self._part(leaf.path)
        is_candidate = self._is_date(leaf.path) or "number" in self._schema.types(part)
        return is_candidate and self._schema.fault(text, part) is not None

    def _is_doubtful(self, field: Field) -> bool:
        leaf, value = field.leaf, json.loads(field.leaf.spelling)
        if not leaf.path or any(isinstance(step, int) for step in leaf.path):
            return False  # no plain question tells one item of a list from the next
        if field.reading is None or field.looped:
            return True
        if type(value) not in (str, int, float) or field.reading.value in (None, ""):
            return False  # asked for what is not there, a model would make it up
        if any(p.keys() & {"enum", "const"} for p in self._schema.facets(self._part(leaf.path))):
            return False
        if isinstance(value, str):
            may_be_swapped = self._is_date(leaf.path) and _MAYBE_SWAPPED.fullmatch(value)
            is_unsure = field.score < _DOUBTFUL and len(value.split()) <= _MOST_WORDS
            return is_unsure or bool(may_be_swapped)
        return field.score < _DOUBTFUL or bool(_MAYBE_A_START.fullmatch(leaf.spelling))

    def _read(self, leaf: Leaf, text: str) -> Reading | None:
        """Printed text as the field's value, if the schema allows that."""
        part = self._part(leaf.path)
        readings = [self._date(leaf, text)] if self._is_date(leaf.path) else []
        types = self._schema.types(part)
        if "integer" in types and not (leaf.spelling.startswith('"') and "string" in types):
            readings.append(self._amount(leaf, text))
        elif not readings:
            readings.append(Reading(text))
        return next((r for r in readings if r and not self._schema.fault(r.value, part)), None)

    def _absent(self, leaf: Leaf, text: str) -> Reading | None:
        """Null, where that is allowed, for such as "N/A"."""
        may_be_null = not self._schema.fault(None, self._part(leaf.path))
        return Reading(None) if may_be_null and not re.search(r"\d", text) else None

    def _date(self, leaf: Leaf, text: str) -> Reading | None:
        readings = [day.isoformat() for day in dates(text, self._locale)]
        readings.sort(key=lambda day: f'"{day}"' != leaf.spelling)  # the model's own choice first
        return _first(readings, "ambiguous_date", leaf, text) if readings else None

    def _amount(self, leaf: Leaf, text: str) -> Reading | None:
        readings = amounts(tidied(text), self._locale)
        if len(readings) > 1:  # as JSON would have it: 1.234 is a fraction, and 1,234 is not
            thousands, fraction = readings
            readings = [fraction, thousands] if re.search(r"\.\d", text) else [thousands]
        numbers = [_number(reading) for reading in readings]
        return _first(numbers, "ambiguous_amount", leaf, text) if numbers else None


def _first(readings: list[Any], code: str, leaf: Leaf, text: str) -> Reading:
    if len(readings) == 1:
        return Reading(readings[0])
    message = (
        f"{quoted(leaf.pointer, 200)} is printed as {quoted(text)}, which was taken as "
        f"{readings[0]} and may be {readings[1]}. Give `locale`."
    )
    return Reading(readings[0], Notice(code, message))


def _number(amount: Decimal) -> int | float:
    return int(amount) if amount.as_tuple().exponent == 0 else float(amount)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, str) and isinstance(second, str):
        return plain(first).rstrip(".") == plain(second).rstrip(".")
    return bool(first == second)


def _misconverts(spelling: str, printed: str) -> bool:
    """Whether JSON that differs from the printed value is only the model's wrong reading of it."""
    if _MAYBE_A_START.fullmatch(spelling):
        return bool(re.match(rf"\D*{re.escape(spelling.lstrip('-'))}(?:[,.' ]\d|\D*$)", printed))
    return any(f'"{day}"' == spelling for day in dates(printed))
