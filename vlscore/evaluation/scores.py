"""Results beside the truth: which value answers each fact, and the verdict on it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from statistics import median
from typing import NamedTuple

from processing.errors import StartupError, quoted

from ..batch.results import Row
from ..contract.reply import Reply
from ..values.conventions import Conventions
from .answers import (
    WHOLE_ANSWER,
    Key,
    Value,
    column_key,
    multi_label_questions,
    of_all_pages,
    values_in,
)
from .cells import has_lost_digits
from .columns import columns_of, conventions_by_column
from .compare import Verdict, compare, reads_two_ways
from .figures import Evaluation, Judged
from .file_names import match_files
from .spreadsheet import ENCODING_ADVICE
from .truth import Fact, Truth, name_key

_ANSWER_COLUMNS = ("label", "labels", "class", "category", "result", "answer")
_MISSING = Value(None, 0.0)  # anyone can see that it is missing, so any threshold catches it


class _Part(NamedTuple):
    """The reply for a whole file, or for one of its pages or documents, and its values."""

    pages: list[int]
    reply: Reply
    values: dict[Key, Value]


class _Pair(NamedTuple):
    """A fact, and the value that a run has for it."""

    file: str
    fact: Fact
    found: Value
    cause: str | None = None  # why it is missing
    has_failed: bool = False  # then it is wrong, even if the truth is that there is no value


class _Run:
    """One results file, and the notes on what could not be scored in it."""

    def __init__(self, name: str, rows: list[Row], truth: Truth) -> None:
        self.name, self._truth = name, truth
        self._replies = {row.file: row.reply for row in rows}
        self._origins = [row.origin for row in rows]
        self._files = match_files(truth, self._replies)
        if not self._files:
            raise StartupError(
                f"{name} has a row for none of the truth's files. The truth names {_some(truth)}, "
                f"and the results name {_some(self._replies) or 'none'}."
            )
        multi_label = multi_label_questions(self._replies.values(), columns_of(truth))
        self._parts = {file: _parts(reply, multi_label) for file, reply in self._replies.items()}
        self._left_out = defaultdict[str, list[str]](list)  # the files, by the reason
        self._left_out["has no such file"] = [file for file in truth if file not in self._files]

    @property
    def keys(self) -> set[Key]:
        return {key for parts in self._parts.values() for part in parts for key in part.values}

    @property
    def has_pages(self) -> bool:
        return any(len(parts) > 1 for parts in self._parts.values())

    def pairs(self, columns: Mapping[str, str]) -> Iterator[_Pair]:
        """`columns` are those to score, each with the name of its field."""
        for true_name, file in self._files.items():
            facts = [fact for fact in self._truth[true_name] if fact.column in columns]
            whole, *pages = self._parts[file]
            if not pages and whole.values and len({fact.page for fact in facts}) > 1:
                self._left_out["was not run with `each_page`"].append(file)
                continue
            by_number = {number: part for part in pages for number in part.pages}
            for fact in facts:
                if not pages or (fact.page is None and whole.values):
                    parts = [whole]
                elif fact.page is None:
                    parts = pages
                elif fact.page in by_number:
                    parts = [by_number[fact.page]]
                else:
                    self._left_out["has no such page"].append(f"{file}, page {fact.page}")
                    continue
                if pair := _pair(file, fact, column_key(columns[fact.column], fact.item), parts):
                    yield pair
                else:
                    reason = "has pages that differ, and the truth has no `page` column"
                    self._left_out[reason].append(f"{file}, {fact.column}")

    def evaluation(self, judged: list[Judged], notes: list[str]) -> Evaluation:
        own = [
            f"Not scored, since {self.name} {reason}: {_some(files)}."
            for reason, files in self._left_out.items()
            if files
        ]
        used = [self._replies[file] for file in self._files.values()]
        times = [reply.timings.total_ms for reply in used if reply.timings]
        model = next((reply.model for reply in used if reply.model), None)
        median_ms = median(times) if times else None
        inputs = (*self._origins, *map(ascii, judged))
        return Evaluation(self.name, model, median_ms, judged, notes + own, inputs)


def evaluate(runs: Mapping[str, list[Row]], truth: Truth, locale: str | None) -> list[Evaluation]:
    """Score each run, all on the same columns: those that any of them has a value for."""
    results = [_Run(name, rows, truth) for name, rows in runs.items()]
    fields = _fields_for(truth, {key for run in results for key in run.keys})
    conventions, notes = conventions_by_column(truth, locale), []
    numbers_pages = any(run.has_pages for run in results)
    unknown = [column for column in columns_of(truth) if column not in fields]
    if unknown := [name for name in unknown if not (numbers_pages and name_key(name) == "page")]:
        notes.append(f"Not scored, since no reply has such a field: {_some(unknown)}.")
    verdicts = [
        [(pair, _verdict(pair, conventions[pair.fact.column])) for pair in run.pairs(fields)]
        for run in results
    ]
    unclear, reasons = _unclear(list(chain(*verdicts)), conventions)

    order = {column: number for number, column in enumerate(fields)}
    evaluations = []
    for run, its_verdicts in zip(results, verdicts, strict=True):
        judged = [_judged(*each) for each in its_verdicts if each[0].fact not in unclear]
        judged.sort(key=lambda each: order[each.field])
        evaluations.append(run.evaluation(judged, notes + reasons + _garbled(its_verdicts)))
    return evaluations


def _parts(reply: Reply, multi_label: set[str]) -> list[_Part]:
    """The whole reply, and then its pages or documents. With `each_page`, the whole is empty."""
    parts = [([], reply), *((pages, part) for pages, part in reply.parts() if pages)]
    return [_Part(pages, part, values_in(part, multi_label)) for pages, part in parts]


def _fields_for(truth: Truth, offered: set[Key]) -> dict[str, str]:
    """The columns that the results can answer, each with its field. A whole answer's is empty."""
    columns = list(columns_of(truth))
    if not offered:  # every file failed, so every value is wrong
        return {column: column for column in columns}
    places = {(fact.column, fact.item) for facts in truth.values() for fact in facts}
    answered = {column for column, item in places if column_key(column, item) in offered}
    fields = {column: column for column in columns if column in answered}
    if WHOLE_ANSWER in offered:
        others = [column for column in columns if name_key(column) != "page"]
        named = [column for column in others if name_key(column) in _ANSWER_COLUMNS]
        if named or (len(others) == 1 and not fields):
            whole = (named or others)[0]
            if len(named) < 2 or whole not in fields:
                fields[whole] = ""
    if not fields:
        held = sorted({".".join(key) or "label" for key in offered})
        raise StartupError(
            f"The truth's columns are {_some(columns)}, but the results hold {_some(held)}. "
            "Name each column as its field or its question is named."
        )
    return fields


def _pair(file: str, fact: Fact, key: Key, parts: list[_Part]) -> _Pair | None:
    """None if the parts give different values."""
    if values := [part.values[key] for part in parts if key in part.values]:
        found = of_all_pages(values)
        return _Pair(file, fact, found) if found else None
    causes = (_failure(part.reply, key) for part in parts)
    if cause := next(filter(None, causes), None):
        return _Pair(file, fact, _MISSING, cause, has_failed=True)
    return _Pair(file, fact, _MISSING, "left out", not any(part.values for part in parts))


def _failure(reply: Reply, key: Key) -> str | None:
    """The error's code, or `no_data`, if the answer that should hold `key` failed."""
    for question, answer in reply.by_question().items():
        if not question or key[:1] == column_key(question):
            if answer.error:
                return answer.error.code
            if answer.is_extraction and answer.data is None:
                return "no_data"
    return None


def _unclear(
    verdicts: list[tuple[_Pair, Verdict]], conventions: Mapping[str, Conventions]
) -> tuple[set[Fact], list[str]]:
    """The facts that cannot be judged, and notes that say why."""
    facts = dict.fromkeys(pair.fact for pair, _ in verdicts)
    undecided = {pair.fact for pair, verdict in verdicts if verdict == "unclear"}
    columns, two_ways = {fact.column for fact in undecided}, defaultdict[str, list[Fact]](list)
    for fact in (fact for fact in facts if fact.column in columns):
        # A column's doubtful cells all go, right or wrong, so that the rest are a fair sample.
        if fact in undecided or reads_two_ways(fact.text, conventions[fact.column]):
            two_ways[fact.column].append(fact)
    notes = [
        f"Not scored, since they read two ways: {_some(fact.text for fact in doubtful)} under "
        f"{quoted(column)}. Give --locale to settle it."
        for column, doubtful in two_ways.items()
    ]
    if rounded := [fact for fact in facts if has_lost_digits(fact.text)]:
        cells = _some(fact.text for fact in rounded)
        notes.append(
            f"Not scored, since a spreadsheet rounded them: {cells}. "
            "Format their column as text, and type them again."
        )
    return set(rounded).union(*two_ways.values()), notes


def _garbled(verdicts: list[tuple[_Pair, Verdict]]) -> list[str]:
    """A note if some mistakes may only be cells that were read in the wrong code page."""
    facts = [pair.fact for pair, verdict in verdicts if verdict != "right" and pair.fact.code_page]
    if not facts:
        return []
    cells = _some((fact.text for fact in facts), 2)
    return [
        f"The truth is not in Unicode, so it was read as {facts[0].code_page}, which may have "
        f"garbled {cells}. {ENCODING_ADVICE}"
    ]


def _judged(pair: _Pair, verdict: Verdict) -> Judged:
    file, fact, (value, confidence, _), cause, _ = pair
    item = ".".join(str(index + 1) for index in fact.item) or None
    return Judged(file, fact.column, fact.text, value, verdict, confidence, cause, fact.page, item)


def _verdict(pair: _Pair, conventions: Conventions) -> Verdict:
    fact, found = pair.fact, pair.found
    if pair.has_failed:
        return "wrong"
    if fact.text in found.labels:  # C# is not C
        return "right" if fact.text == found.value else "wrong"
    if isinstance(found.value, list) and fact.text.isdecimal():
        holds_objects = any(isinstance(item, dict | list) for item in found.value)
        if fact.is_exported or holds_objects or not found.value:  # then the cell is a count
            return "right" if fact.text == str(len(found.value)) else "wrong"
    verdict = compare(fact.text, found.value, conventions)
    return "wrong" if found.labels and verdict == "near" else verdict


def _some(names: Iterable[str], most: int = 5) -> str:
    listed = list(dict.fromkeys(names))
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(map(quoted, listed[:most])) + more
