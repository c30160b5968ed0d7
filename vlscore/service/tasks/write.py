"""A written answer: free text, or text under a grammar, perhaps with reasoning and tool calls."""

from typing import Any

from plugins.prompt import Message
from processing.errors import Notice, RequestError

from ...engine.grammar import GrammarError
from ...engine.jobs import Finished, Generate, Task, Token
from ..loops import LoopDetector
from ..request import Delta, Logprob, Question
from ..transcript import Transcript
from .base import Context, Responder
from .tools import Toolbox


class Write(Responder):
    def __init__(
        self,
        question: Question,
        context: Context,
        messages: list[Message] | None = None,
        rule: str | None = None,
        needs_logprobs: bool = False,
    ) -> None:
        """`messages` stand in for the question's, and `rule` is the Lark that the content obeys."""
        super().__init__(question)
        self._language = language = context.language
        self._toolbox = toolbox = Toolbox(question.tools, context, self.answer.notices)
        prompt, visuals = language.prompt(
            messages or question.messages, context.media, question.thinking, toolbox.described
        )
        thinking = language.plugin.thinking if language.prompts.can_think else None
        self.transcript = Transcript(
            question.stop, thinking, prompt.in_reasoning, toolbox.markers, toolbox.parse
        )
        self._loops = LoopDetector() if question.stop_on_repetition else None

        room = language.context - len(prompt.ids)
        if (question.max_tokens or 0) > room:
            message = f"The context has room for only {room:,} new tokens, so that is the limit."
            self.answer.notices.append(Notice("max_new_tokens_reduced", message))
        # Some models open their reasoning themselves.
        may_open = (
            language.prompts.thinks_unasked if question.thinking is None else question.thinking
        )
        matcher = self._matcher(toolbox.rules(rule), prompt.in_reasoning, may_open)
        alternatives = question.top_logprobs or 0 if needs_logprobs else question.top_logprobs
        sampling, limit = (
            language.sampling(question.sampling),
            min(question.max_tokens or room, room),
        )
        self.tasks = [Generate(prompt, visuals, sampling, limit, matcher, alternatives)]

    def _matcher(self, rules: str | None, in_reasoning: bool, may_open: bool) -> Any:
        if rules is None:
            return None
        language, start = self._language, "answer"
        if (markers := language.plugin.thinking) and markers.close in language.vocabulary.added:
            thought = rf"ANYTHING? {language.lark_of(markers.close)} /\n{{1,2}}/?"
            if in_reasoning:
                start = f"{thought} answer"
            elif may_open:
                start = f"({language.lark_of(markers.open)} {thought})? answer"
        try:
            return language.grammars.matcher(f"start: {start}\n{rules}\nANYTHING: /(?s:.+)/")
        except GrammarError as error:
            raise self.uncompilable(str(error)) from None

    def uncompilable(self, cause: str) -> RequestError:
        return refusal(cause, "tools")

    def take(self, task: Task, event: Token | Finished) -> list[Delta]:
        if isinstance(event, Finished):
            return self._finish(event.reason)
        piece = self._language.piece
        others = [(piece(token), logprob) for token, logprob in event.alternatives]
        token = Logprob(piece(event.id), event.logprob, others)
        self.answer.completion_tokens += 1
        deltas = self.transcript.add(token)
        if self.transcript.channel == "stopped" or self._toolbox.is_full(self.transcript.calls):
            return deltas + self._finish("stop")
        if self._loops and self._loops.is_stuck_after(event.id, token.piece):
            return deltas + self._finish("repetition")
        return deltas

    def run_out_of_time(self) -> list[Delta]:
        self.answer.prompt_tokens = len(self.tasks[0].prompt.ids)
        return self._finish("deadline")

    def _finish(self, reason: str) -> list[Delta]:
        deltas, answer, transcript = self.transcript.finish(), self.answer, self.transcript
        answer.text, answer.reasoning = transcript.content, transcript.reasoning
        answer.calls, answer.logprobs = transcript.calls, transcript.logprobs
        answer.finish_reason = reason
        self.close()
        self.conclude()
        return deltas

    def conclude(self) -> None:
        """Add the task's own fields to the finished answer."""


def refusal(cause: str, param: str) -> RequestError:
    """llguidance's reason for not compiling a schema, in our words."""
    fault = "is too complex, or uses what no grammar can express. Simplify it"
    if "unsatisfiable" in cause.lower():
        fault = "allows no value at all. Look for bounds or types that contradict each other"
    elif "pointer" in cause.lower() or "reference" in cause.lower():
        fault = "has a `$ref` that leads nowhere, or in a circle"
    return RequestError("invalid_schema", f"`{param}` {fault}.", param)
