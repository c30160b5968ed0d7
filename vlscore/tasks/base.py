"""What every task has in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from plugins.prompt import Message, text_part
from processing.errors import RequestError

from ..contract.request import Answer, Delta, Question
from ..contract.settings import Settings
from ..engine.jobs import Finished, Inference, Started, Token
from ..media.visuals import Fitted
from ..text.processor import TextProcessor


class Context(NamedTuple):
    text_processor: TextProcessor
    settings: Settings
    media: Fitted


class Responder(ABC):
    """Turns one question into work for the engine, and the engine's events into an answer."""

    def __init__(self, question: Question) -> None:
        self.inferences: list[Inference] = []
        self.reserved: list[Inference] = []  # as large as those that it may add later
        self.unsubmitted: list[Inference] = []  # follow-ups, for the call to hand to the engine
        self.answer = Answer(notices=list(question.notices))
        self.error: RequestError | None = None
        self.done = False

    def started(self, inference: Inference, event: Started) -> None:
        """A question with several inferences counts what they share once."""
        first = inference is self.inferences[0]
        self.answer.prompt_tokens += len(inference.prompt.ids) - (
            0 if first else event.shared_tokens
        )
        self.answer.cached_tokens += event.cached_tokens
        if first:
            self.answer.shared_tokens = event.shared_tokens

    @abstractmethod
    def take(self, inference: Inference, event: Token | Finished) -> list[Delta]: ...

    @abstractmethod
    def run_out_of_time(self) -> list[Delta]: ...

    def follow_up(self, *inferences: Inference) -> None:
        """Go on, with more inferences on the same prefix."""
        self.done = False
        self.inferences += inferences
        self.unsubmitted += inferences

    def close(self, error: RequestError | None = None) -> None:
        self.done, self.error = True, error
        for inference in self.inferences:
            inference.cancelled = True


def instructed(messages: list[Message], instruction: str) -> list[Message]:
    """With `instruction` at the end of the last user message, after any picture."""
    users = [number for number, message in enumerate(messages) if message["role"] == "user"]
    if not users:
        return [*messages, {"role": "user", "content": [text_part(instruction)]}]
    message = messages[users[-1]]
    parts = list(message["content"])
    if parts and parts[-1]["type"] == "text":
        instruction = f"{parts.pop()['text']}\n{instruction}"
    changed = message | {"content": [*parts, text_part(instruction)]}
    return [*messages[: users[-1]], changed, *messages[users[-1] + 1 :]]
