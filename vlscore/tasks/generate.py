"""A generated answer: free text, or text under a grammar, perhaps with reasoning and tool calls."""

from functools import partial
from typing import Any

from plugins.prompt import Message
from processing.errors import Notice, RequestError

from ..contract.request import Delta, Logprob, Question
from ..engine.grammar import GrammarError
from ..engine.jobs import Finished, Generate, Inference, Token
from ..engine.sequence import GRAMMAR_FAILED
from ..text.fence import Unfencer, json_rules
from ..text.loop_breaker import LoopBreaker
from ..text.loops import LoopDetector
from ..text.output_parser import OutputParser
from .base import Context, Responder
from .tools import Toolbox


class Generation(Responder):
    def __init__(
        self,
        question: Question,
        context: Context,
        messages: list[Message] | None = None,
        rule: str | None = None,
        needs_logprobs: bool = False,
    ) -> None:
        """`messages` stand in for the question's, and `rule` is the Lark of JSON content."""
        super().__init__(question)
        self._text_processor = text_processor = context.text_processor
        self._piece = partial(text_processor.piece, skip_special=question.skip_special_tokens)
        self._toolbox = toolbox = Toolbox(question.tools, context, self.answer.notices)
        prompt, visuals = text_processor.prompt(
            messages or question.messages, context.media, question.thinking, toolbox.described
        )
        thinking = text_processor.plugin.thinking if text_processor.prompts.can_think else None
        unfencer = Unfencer() if rule else None
        self.parser = OutputParser(
            question.stop, thinking, prompt.in_reasoning, toolbox.markers, toolbox.parse, unfencer
        )
        self._loops = LoopDetector() if question.stop_on_repetition else None

        room = text_processor.context - len(prompt.ids)
        if (question.max_tokens or 0) > room:
            message = f"The context has room for only {room:,} new tokens, so that is the limit."
            self.answer.notices.append(Notice("max_new_tokens_reduced", message))
        # Some models open their reasoning themselves.
        may_open = (
            text_processor.prompts.thinks_unasked
            if question.thinking is None
            else question.thinking
        )
        rules = toolbox.rules(rule and "json_content")
        if rule:
            rules = f"{rules}\n{json_rules('json_content', rule, may_break_lines(question))}"
        matcher = self._matcher(rules, prompt.in_reasoning, may_open)
        if rule and question.stop_on_repetition and not toolbox.markers:
            matcher = LoopBreaker(matcher, text_processor, prompt.in_reasoning)
        alternatives = question.top_logprobs or 0 if needs_logprobs else question.top_logprobs
        sampling, limit = (
            text_processor.sampling(question.sampling),
            min(question.max_tokens or room, room),
        )
        self.inferences = [Generate(prompt, visuals, sampling, limit, matcher, alternatives)]

    def _matcher(self, rules: str | None, in_reasoning: bool, may_open: bool) -> Any:
        if rules is None:
            return None
        text_processor, start = self._text_processor, "answer"
        if (
            markers := text_processor.plugin.thinking
        ) and markers.close in text_processor.vocabulary.added:
            thought = rf"ANYTHING? {text_processor.lark_of(markers.close)} /\n{{1,2}}/?"
            if in_reasoning:
                start = f"{thought} answer"
            elif may_open:
                start = f"({text_processor.lark_of(markers.open)} {thought})? answer"
        try:
            return text_processor.grammars.matcher(f"start: {start}\n{rules}\nANYTHING: /(?s:.+)/")
        except GrammarError as error:
            raise self.uncompilable(str(error)) from None

    def uncompilable(self, cause: str) -> RequestError:
        return refusal(cause, "tools")

    def take(self, inference: Inference, event: Token | Finished) -> list[Delta]:
        if event == GRAMMAR_FAILED:
            self.close(self.uncompilable(""))
            return []
        if isinstance(event, Finished):
            return self._finish(event.reason)
        piece = self._piece
        others = [(piece(token), logprob) for token, logprob in event.alternatives]
        token = Logprob(piece(event.id), event.logprob, others)
        self.answer.completion_tokens += 1
        deltas = self.parser.add(token)
        if self.parser.channel == "stopped" or self._toolbox.is_full(self.parser.calls):
            return deltas + self._finish("stop")
        if self._loops and self._loops.is_stuck_after(event.id, token.piece):
            return deltas + self._finish("repetition")
        return deltas

    def run_out_of_time(self) -> list[Delta]:
        self.answer.prompt_tokens = len(self.inferences[0].prompt.ids)
        return self._finish("deadline")

    def _finish(self, reason: str) -> list[Delta]:
        deltas, answer, parser = self.parser.finish(), self.answer, self.parser
        answer.text, answer.reasoning = parser.content, parser.reasoning
        answer.calls, answer.logprobs = parser.calls, parser.logprobs
        answer.finish_reason = reason
        self.close()
        self.conclude()
        return deltas

    def conclude(self) -> None:
        """Add the task's own fields to the finished answer."""


def may_break_lines(question: Question) -> bool:
    """Whether JSON may have line ends and a fence, which one of the caller's stops could cut."""
    return not any("\n" in stop or "`" in stop for stop in question.stop)


def refusal(cause: str, param: str) -> RequestError:
    """llguidance's reason for not compiling a schema, in our words."""
    fault = "is too complex, or uses what no grammar can express. Simplify it"
    if "unsatisfiable" in cause.lower():
        fault = "allows no value at all. Look for bounds or types that contradict each other"
    elif "pointer" in cause.lower() or "reference" in cause.lower():
        fault = "has a `$ref` that leads nowhere, or in a circle"
    return RequestError("invalid_schema", f"`{param}` {fault}.", param)
