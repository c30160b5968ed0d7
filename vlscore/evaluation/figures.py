"""The figures of an evaluation: right values by field, and what a confidence threshold catches."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from .compare import Verdict

THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Judged(NamedTuple):
    """One value beside the truth."""

    file: str
    field: str
    truth: str
    value: Any
    verdict: Verdict
    confidence: float | None
    cause: str | None  # why the reply held no value
    page: int | None = None
    item: str | None = None  # its number on a list's sheet


@dataclass(frozen=True)
class Evaluation:
    """How one results file scores."""

    name: str
    model: str | None
    median_ms: float | None
    judged: list[Judged]
    notes: list[str]
    inputs: tuple[str, ...] = ()  # what it was made from, which decides what a report may replace

    @cached_property
    def fields(self) -> dict[str, dict[str, int]]:
        by_field = defaultdict(list)
        for each in self.judged:
            by_field[each.field].append(each)
        return {name: _tally(judged) for name, judged in by_field.items()}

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
