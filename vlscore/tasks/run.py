"""The driver of a task: it hands the engine's events to the steps, and resumes the generator."""

from dataclasses import replace

from processing.errors import RequestError

from ..contract.request import Answer, Classify, Convert, Delta, Extract, Locate, Question
from ..engine.jobs import Event, Finished, Inference, Started, Token
from .base import Context, Step, Turn, Turns
from .classify import classify
from .convert import convert
from .extract import extract
from .generate import generate
from .locate import locate
from .preset import preset


def _turns(question: Question, context: Context) -> Turns[Answer]:
    match task := question.task:
        case Extract() if question.fields.preset:
            return preset(question, task, context)
        case Extract():
            return extract(question, task, context)
        case Classify():
            return classify(question, task, context)
        case Locate():
            return locate(question, task, context)
        case Convert():
            return convert(question, task, context)
    return generate(question, context)


class TaskRun:
    """One question on its way to an answer. It counts the tokens of all the task's turns."""

    def __init__(self, question: Question, context: Context) -> None:
        """Runs the task up to its first turn."""
        self._turns = _turns(question, context)
        self._answer = Answer(notices=list(question.notices))  # only its usage, until the end
        self._running: dict[Inference, Step] = {}
        self._unsubmitted: list[Inference] = []
        self._turn = Turn(())
        self.error: RequestError | None = None
        self.done = False
        self._resume()
        self._first = next(iter(self._running), None)
        self.reserved = self._turn.reserved

    @property
    def result(self) -> Answer | RequestError:
        return self.error or self._answer

    def new_inferences(self) -> list[Inference]:
        """Those that the engine has not been given yet. Each is returned once."""
        inferences, self._unsubmitted = self._unsubmitted, []
        return inferences

    def take(self, inference: Inference, event: Event) -> list[Delta]:
        """Read one of the engine's events, and give what there is to stream."""
        if not (step := self._running.get(inference)):  # it ran on for a few tokens after its end
            return []
        deltas: list[Delta] = []
        match event:
            case RequestError():
                self._fail(event)
            case Started():
                self._count_prompt(inference, event)
            case Token():
                self._answer.completion_tokens += 1
                self._answer.draft_tokens_accepted += event.drafted
                deltas = step.add(event)
            case Finished():
                deltas = step.finish(event)
        if not self._turn.streamed:
            deltas = []
        if step.finish_reason:
            del self._running[inference]
            if not self._running:
                deltas += self._resume()
        return deltas

    def run_out_of_time(self) -> list[Delta]:
        """End every step, in this turn and in any later one, so that the task answers now."""
        if self._first in self._running and not self._answer.prompt_tokens:
            self._answer.prompt_tokens = len(self._first.prompt.ids)
        deltas = []
        while self._running:
            deltas += self.take(next(iter(self._running)), Finished("deadline"))
        return deltas

    def _resume(self) -> list[Delta]:
        """Run the task until it has steps to wait for, or ends."""
        deltas = []
        try:
            while not self._running:
                yielded = next(self._turns)
                if isinstance(yielded, Delta):
                    deltas.append(yielded)
                else:
                    self._turn = yielded
                    self._running = {step.inference: step for step in yielded.steps}
            self._unsubmitted = list(self._running)
        except StopIteration as end:
            self._conclude(end.value)
        except RequestError as error:
            self._fail(error)
        return deltas

    def _count_prompt(self, inference: Inference, event: Started) -> None:
        """What a question's inferences share counts once."""
        self._answer.prompt_tokens += len(inference.prompt.ids)
        self._answer.cached_tokens += event.cached_tokens
        if inference is self._first:
            self._answer.shared_tokens = event.shared_tokens
        else:
            self._answer.prompt_tokens -= event.shared_tokens

    def _conclude(self, answer: Answer) -> None:
        counted = self._answer
        self.done = True
        self._answer = replace(
            answer,
            notices=[*counted.notices, *answer.notices],
            prompt_tokens=counted.prompt_tokens,
            completion_tokens=counted.completion_tokens,
            cached_tokens=counted.cached_tokens,
            draft_tokens_accepted=counted.draft_tokens_accepted,
            shared_tokens=counted.shared_tokens,
        )

    def _fail(self, error: RequestError) -> None:
        # The traceback would tie this run to itself, and keep the request's files in memory.
        self.done, self.error = True, error.with_traceback(None)
        for inference in self._running:
            inference.cancelled = True
        self._running = {}
