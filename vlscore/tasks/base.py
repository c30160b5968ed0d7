"""The parts that tasks are written with.

A task is a generator. It yields a `Turn` of steps, is resumed once all of them have ended, reads
their results, and at last returns its `Answer`. It fails by raising a `RequestError`.

The code before its first `yield` runs while the request is planned, once for each picture budget
that admission tries. Later turns reuse the first one's pictures and KV cache.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from plugins.markup import Message, text_part

from ..contract.request import Delta
from ..contract.settings import Settings
from ..engine.cache_scope import NO_KEY, CacheScope
from ..engine.jobs import Finished, Inference, Token
from ..media.visuals import Fitted
from ..text.processor import TextProcessor

T = TypeVar("T")


class Context(NamedTuple):
    """What a task works with: the model's tokenizer and prompts, and the request's pictures."""

    text_processor: TextProcessor
    settings: Settings
    media: Fitted
    scope: CacheScope = NO_KEY  # whose cached work the request may reuse
    page_text: str = ""  # the pages' words, for the questions that show them to the model


class Step(ABC):
    """One inference, and the reader of the events that the engine sends for it."""

    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.finish_reason: str | None = None  # None while it runs

    @abstractmethod
    def add(self, token: Token) -> list[Delta]:
        """Read one more token, and give what the answer has gained."""

    def finish(self, event: Finished) -> list[Delta]:
        """End the step, and give any text that was held back. The engine stops working on it."""
        self.finish_reason, self.inference.cancelled = event.reason, True
        return []


class Turn(NamedTuple):
    """Steps that run side by side. At the deadline, those still running end with that reason."""

    steps: Sequence[Step]
    streamed: bool = False  # whether the caller sees their text as it is written
    reserved: Sequence[Inference] = ()  # in a first turn: stand-ins for later turns' memory


# A task, or a part of one for `yield from`. A `Delta` that it yields goes straight to the caller.
Turns: TypeAlias = Generator[Turn | Delta, None, T]


def instructed(messages: list[Message], instruction: str) -> list[Message]:
    """The messages with `instruction` at the end of the last user message, after any picture."""
    users = [number for number, message in enumerate(messages) if message["role"] == "user"]
    if not users:
        return [*messages, {"role": "user", "content": [text_part(instruction)]}]
    message = messages[users[-1]]
    parts = list(message["content"])
    if parts and parts[-1]["type"] == "text":
        instruction = f"{parts.pop()['text']}\n{instruction}"
    changed = message | {"content": [*parts, text_part(instruction)]}
    return [*messages[: users[-1]], changed, *messages[users[-1] + 1 :]]
