"""Small steps that any task can put in a turn. `generate.Generation` is the full-sized one."""

from collections.abc import Sequence

from plugins.markup import Message

from ..contract.request import Delta, Logprob
from ..engine.jobs import Finished, Generate, Score, Token
from .base import Context, Step


class ShortAnswer(Step):
    """A few greedy tokens with their logprobs, under no grammar and with no reasoning."""

    def __init__(self, messages: list[Message], context: Context, max_tokens: int) -> None:
        """Raises a RequestError if the context has no room for the messages."""
        self._text_processor = text_processor = context.text_processor
        prompt, visuals = text_processor.prompt(messages, context.media, thinking=False)
        limit = min(max_tokens, text_processor.context - len(prompt.ids))
        greedy = text_processor.sampling({})
        super().__init__(Generate(prompt, visuals, greedy, limit, alternatives=0))
        self.tokens: list[Logprob] = []

    def add(self, token: Token) -> list[Delta]:
        self.tokens.append(Logprob(self._text_processor.piece(token.id), token.logprob))
        return []


class Scoring(Step):
    """The logprob of each candidate as the answer's first tokens, followed by one of `endings`."""

    def __init__(
        self,
        messages: list[Message],
        context: Context,
        candidates: list[list[int]],
        endings: list[int],
    ) -> None:
        prompt, visuals = context.text_processor.prompt(messages, context.media, thinking=False)
        super().__init__(Score(prompt, visuals, candidates, endings))
        self.logprobs: Sequence[float] = ()  # stays empty if the deadline comes first

    def add(self, token: Token) -> list[Delta]:
        raise TypeError("the engine writes no token for a Score")

    def finish(self, event: Finished) -> list[Delta]:
        self.logprobs = event.scores
        return super().finish(event)
