"""A request at one picture budget: the work that it gives the engine, and what that will cost."""

from ..contract.request import Request
from ..engine.engine import Engine
from ..engine.jobs import Job
from ..tasks.base import Context
from ..tasks.run import TaskRun

_FAIL_EVERY_QUESTION = ("too_large", "context_length_exceeded")


class Plan:
    """Each question's task, run up to its first turn. Raises what refuses the whole request."""

    def __init__(self, request: Request, context: Context, engine: Engine) -> None:
        self.media, self._engine = context.media, engine
        self.runs: dict[str, TaskRun] = {}
        for name, question in request.questions.items():
            self.runs[name] = run = TaskRun(question, context)
            if run.error and (not request.named or run.error.code in _FAIL_EVERY_QUESTION):
                raise run.error
        runs = self.runs.values()
        self.owners = {inference: run for run in runs for inference in run.new_inferences()}
        # To the first token, when the engine is idle.
        self.seconds = engine.estimate(list(self.owners), context.scope).seconds
        reserved = [inference for run in runs for inference in run.reserved]
        self._most = engine.estimate([*self.owners, *reserved], context.scope)

    def extend(self, job: Job, run: TaskRun) -> None:
        """Hand the engine the run's next turn, if it has begun one."""
        if inferences := run.new_inferences():
            self.owners |= dict.fromkeys(inferences, run)
            self._engine.extend(job, inferences)

    def memory(self, seconds_left: float) -> int:
        """The most bytes that it can take before its deadline."""
        return self._most.memory(seconds_left) + self.media.decode_bytes()
