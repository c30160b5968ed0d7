"""The record of a request for the log and the metrics: only numbers and our own words.

It holds no prompt, picture, answer, name of a field or a question, or message of a warning.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..contract.request import Answer, Outcome, Request


def task_name(request: Request) -> str:
    """Each kind of task that its questions have."""
    questions = request.questions.values()
    return _joined(type(q.task).__name__.lower() if q.task else "generate" for q in questions)


def _joined(names: Iterable[str]) -> str:
    return ",".join(sorted(set(names)))


@dataclass(frozen=True)
class Record:
    id: str
    model: str
    dialect: str | None  # None, like `task`, for a request that was refused before it was read
    task: str | None
    status: int
    code: str | None
    total_ms: int
    outcome: Outcome | None

    @property
    def answers(self) -> list[Answer]:
        """The answers of every question and page that did not fail."""
        every = self.outcome.answers.values() if self.outcome else ()
        return [answer for answer in every if isinstance(answer, Answer)]

    @property
    def endings(self) -> list[str]:
        """How each question's answer ended, on each page."""
        if not self.outcome or self.status != 200:
            return []
        ends = [getattr(each, "finish_reason", "error") for each in self.outcome.answers.values()]
        return ends + ["error"] * (len(self._pages()) - len(self._outcomes()[1:]))

    @property
    def warnings(self) -> list[str]:
        holders: list[Outcome | Answer] = [*self._outcomes(), *self.answers]
        return sorted({notice.code for holder in holders for notice in holder.notices})

    @property
    def confidences(self) -> list[float]:
        """The `min_confidence` of each answer that has one."""
        scores = (answer.reply.min_confidence for answer in self.answers)
        return [score for score in scores if score is not None]

    @property
    def checks(self) -> list[tuple[str, bool]]:
        found = (check for answer in self.answers for check in answer.reply.checks)
        return [(check.name, check.passed) for check in found]

    def line(self) -> dict[str, Any]:
        names = "id", "model", "dialect", "task", "status", "code"
        line = {"event": "request"} | {name: getattr(self, name) for name in names}
        if self.outcome:
            line |= {
                "finish_reason": _joined(self.endings) or None,
                "warnings": self.warnings,
                "min_confidence": round(min(self.confidences), 4) if self.confidences else None,
                "failed_checks": sorted({name for name, passed in self.checks if not passed}),
                "images": len(self.outcome.pictures),
                **self.outcome.usage(),
                "estimated_ms": self.outcome.estimated_ms,
                **self.outcome.timings._asdict(),
            }
        return line | {"total_ms": self.total_ms}

    def _pages(self) -> list[Any]:
        paging = self.outcome and self.outcome.paging
        return [page.outcome for page in paging.pages] if paging else []

    def _outcomes(self) -> list[Outcome]:
        """The request's, and then each page's that did not fail."""
        return [each for each in (self.outcome, *self._pages()) if isinstance(each, Outcome)]
