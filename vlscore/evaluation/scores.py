"""Results against the truth: a verdict for each value, and what a confidence threshold catches."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

from processing.errors import StartupError, quoted

from ..batch.results import Row
from .answers import WHOLE_ANSWER, Key, Value, column_key, multi_label_questions, values_in
from .columns import columns_of, convention, reads_two_ways
from .compare import Verdict, compare
from .truth import Truth, match_files, name_key

THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_ANSWER_COLUMNS = ("label", "labels", "class", "category", "result", "answer")
_MISSING = Value(None, 0.0)  # anyone can see that it is missing, so any threshold catches it


class Judged(NamedTuple):
    file: str
    field: str
    truth: str
    value: Any
    verdict: Verdict
    confidence: float | None
    cause: str | None  # why the reply held no value


@dataclass(frozen=True)
class Evaluation:
    """One results file."""

    name: str
    model: str | None
    median_ms: float | None
    judged: list[Judged]
    notes: list[str]

    @property
    def fields(self) -> dict[str, dict[str, int]]:
        names = dict.fromkeys(each.field for each in self.judged)
        return {name: _tally(each for each in self.judged if each.field == name) for name in names}

    @property
    def overall(self) -> dict[str, int]:
        return _tally(self.judged)

    @property
    def mistakes(self) -> list[Judged]:
        """The most confident first, since those are the ones that no threshold catches."""
        found = [each for each in self.judged if each.verdict != "right"]
        return sorted(found, key=lambda each: -(each.confidence or 0))

    @property
    def scored(self) -> list[tuple[str, float, bool]]:
        """The file, the confidence and whether it is an error, of each value that has a score."""
        if all(each.confidence is None or each.value is None for each in self.judged):
            return []
        return [
            (each.file, each.confidence, each.verdict != "right")
            for each in self.judged
            if each.confidence is not None
        ]

    @property
    def auroc(self) -> float | None:
        """How often a right value outscores a wrong one."""
        wrong = sorted(score for _, score, error in self.scored if error)
        right = [score for _, score, error in self.scored if not error]
        wins = sum(bisect_left(wrong, score) + bisect_right(wrong, score) for score in right) / 2
        return wins / (len(right) * len(wrong)) if right and wrong else None

    def thresholds(self, levels: Iterable[float] = THRESHOLDS) -> list[dict[str, float]]:
        """What is below a threshold goes to review: the value alone, or its whole file."""
        scored = self.scored
        files = {file for file, _, _ in scored}
        flawed = {file for file, _, error in scored if error}
        rows = []
        for level in levels if scored else ():
            doubtful = [file for file, score, _ in scored if score < level]
            rows.append(
                {
                    "threshold": level,
                    "review_share": len(doubtful) / len(scored),
                    "errors_slipped": sum(error for _, score, error in scored if score >= level),
                    "file_review_share": len(set(doubtful)) / len(files),
                    "files_slipped": len(flawed - set(doubtful)),
                }
            )
        return rows

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "model": self.model,
            "median_ms": self.median_ms,
            "fields": self.fields,
            "overall": self.overall,
            "thresholds": self.thresholds(),
            "auroc": self.auroc,
            "mistakes": [each._asdict() for each in self.mistakes],
            "notes": self.notes,
        }


def _tally(judged: Iterable[Judged]) -> dict[str, int]:
    counts = Counter(each.verdict for each in judged)
    return {name: counts[name] for name in ("right", "near", "wrong")} | {"total": counts.total()}


def evaluate(runs: Mapping[str, list[Row]], truth: Truth, locale: str | None) -> list[Evaluation]:
    """Every run is scored on the same columns: those that any of them has a value for."""
    values = {}
    for name, rows in runs.items():
        multi_label = multi_label_questions(rows)
        values[name] = {row["file"]: values_in(row, multi_label) for row in rows}
    columns, notes = columns_of(truth), []
    offered = {key for run in values.values() for found in run.values() for key in found}
    keys = _keys_for(list(columns), offered)
    if unknown := [column for column in columns if column not in keys]:
        notes.append(f"Not scored, since no reply has such a field: {_some(unknown)}.")
    locales = {column: locale or convention(columns[column]) for column in keys}
    for column in keys:
        if not locales[column] and (cell := next(filter(reads_two_ways, columns[column]), None)):
            notes.append(
                f"{quoted(cell)} under {quoted(column)} reads two ways, and either counts as "
                "right. Give --locale to settle it."
            )
    return [
        _evaluate(name, rows, values[name], truth, keys, locales, notes)
        for name, rows in runs.items()
    ]


def _evaluate(
    name: str,
    rows: list[Row],
    values: Mapping[str, Mapping[Key, Value]],
    truth: Truth,
    keys: Mapping[str, Key],
    locales: Mapping[str, str | None],
    notes: list[str],
) -> Evaluation:
    by_file = {row["file"]: row for row in rows}
    files = match_files(truth, by_file)
    judged = []
    for column, key in keys.items():
        for true_name, file in files.items():
            if cell := truth[true_name].get(column):
                found = values[file].get(key, _MISSING)
                cause = _cause(by_file[file]) if found is _MISSING else None
                failed = found is _MISSING and not values[file]
                verdict = "wrong" if failed else _verdict(cell, found, locales[column])
                judged.append(
                    Judged(file, column, cell, found.value, verdict, found.confidence, cause)
                )
    if not judged:
        raise StartupError(
            f"{name} has a row for none of the truth's files. The truth names {_some(truth)}, "
            f"and the results name {_some(by_file) or 'none'}."
        )
    if absent := [file for file in truth if file not in files]:
        notes = [*notes, f"Not scored, since {name} has no such file: {_some(absent)}."]
    used = [by_file[file] for file in files.values()]
    times = [row["timings"]["total_ms"] for row in used if "timings" in row]
    model = next((row["model"] for row in used if "model" in row), None)
    return Evaluation(name, model, median(times) if times else None, judged, notes)


def _keys_for(columns: list[str], offered: set[Key]) -> dict[str, Key]:
    if not offered:  # every file failed, so every value is wrong
        return {column: column_key(column) for column in columns}
    keys = {column: key for column in columns if (key := column_key(column)) in offered}
    if WHOLE_ANSWER in offered:
        named = [column for column in columns if name_key(column) in _ANSWER_COLUMNS]
        if named or (len(columns) == 1 and not keys):
            keys.setdefault((named or columns)[0], WHOLE_ANSWER)
    if not keys:
        fields = sorted(".".join(key) or "label" for key in offered)
        raise StartupError(
            f"The truth's columns are {_some(columns)}, but the results hold {_some(fields)}. "
            "Name each column as its field or its question is named."
        )
    return keys


def _verdict(truth: str, found: Value, locale: str | None) -> Verdict:
    if truth in found.labels:  # C# is not C
        return "right" if truth == found.value else "wrong"
    verdict = compare(truth, found.value, locale)
    return "wrong" if found.labels and verdict == "near" else verdict


def _cause(row: Row) -> str:
    if "error" in row:
        return str(row["error"]["code"])
    return "no_data" if row.get("data", {}) is None else "left out"


def _some(names: Iterable[str], most: int = 5) -> str:
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(map(quoted, listed[:most])) + more
