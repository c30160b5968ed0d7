"""A generated answer: free text, or text under a grammar, perhaps with reasoning and tool calls."""

from collections.abc import Callable
from functools import partial
from typing import Any

from processing.errors import Notice, RequestError

from ..contract.request import Answer, Delta, Logprob, Question
from ..engine.grammar import GrammarError
from ..engine.jobs import Finished, Generate, Token
from ..engine.sequence import GRAMMAR_FAILED
from ..text.fence import Unfencer, json_rules
from ..text.loop_breaker import LoopBreaker
from ..text.loops import LoopDetector
from ..text.output_parser import OutputParser
from .base import Context, Step, Turn, Turns
from .tools import Toolbox


def generate(question: Question, context: Context) -> Turns[Answer]:
    """The task of a plain question or chat."""
    generation = Generation(question, context)
    yield Turn([generation], streamed=True)
    return generation.answer()


class Generation(Step):
    """The step in which the model answers a question's messages, as its fields say."""

    inference: Generate

    def __init__(
        self,
        question: Question,
        context: Context,
        json_rule: str | None = None,
        param: str = "tools",
        is_stuck: Callable[[list[Delta]], bool] | None = None,
    ) -> None:
        """`json_rule` is the Lark grammar of JSON content, and `param` the field that errors blame.

        `is_stuck` is the task's own test for a loop. It is shown what each token adds.
        """
        fields, text_processor = question.fields, context.text_processor
        self._text_processor, self._scope, self._param = text_processor, context.scope, param
        self._piece = partial(text_processor.piece, skip_special=question.skip_special_tokens)
        self._loops = LoopDetector() if fields.stop_on_repetition else None
        self._is_stuck = is_stuck
        self._notices: list[Notice] = []
        self._toolbox = toolbox = Toolbox(question.tools, context, self._notices)
        self._thinking = _thinking(question, context)
        prompt, visuals = text_processor.prompt(
            question.messages, context.media, self._thinking, toolbox.described
        )
        markers = text_processor.plugin.thinking if text_processor.prompts.can_think else None
        unfencer = Unfencer() if json_rule else None
        self._parser = OutputParser(
            fields.stop, markers, prompt.in_reasoning, toolbox.markers, toolbox.parse, unfencer
        )
        matcher = self._matcher(question, json_rule, prompt.in_reasoning)
        limit = self._token_limit(question, text_processor.context - len(prompt.ids))
        sampling = text_processor.sampling(question.sampling)
        super().__init__(Generate(prompt, visuals, sampling, limit, matcher, question.top_logprobs))

    def add(self, token: Token) -> list[Delta]:
        piece = self._piece(token.id)
        others = [(self._piece(other), logprob) for other, logprob in token.alternatives]
        deltas = self._parser.add(Logprob(piece, token.logprob, others))
        if self.met_stop_string or self._toolbox.is_full(self._parser.calls):
            return deltas + self.finish(Finished("stop"))
        loops = self._loops and self._loops.is_stuck_after(token.id, piece)
        if loops or (self._is_stuck and self._is_stuck(deltas) and self._loops):
            return deltas + self.finish(Finished("repetition"))
        return deltas

    def finish(self, event: Finished) -> list[Delta]:
        super().finish(event)
        return [] if event == GRAMMAR_FAILED else self._parser.finish()

    @property
    def met_stop_string(self) -> bool:
        return self._parser.channel == "stopped"

    def answer(self) -> Answer:
        """What the model wrote, once the step has ended. Raises if its grammar failed midway."""
        assert self.finish_reason
        if self.finish_reason == GRAMMAR_FAILED.reason:
            raise _grammar_refusal("", self._param)
        parser = self._parser
        return Answer(
            parser.content,
            parser.reasoning,
            self.finish_reason,
            parser.calls,
            parser.logprobs,
            notices=self._notices,
        )

    def _token_limit(self, question: Question, room: int) -> int:
        if (question.max_tokens or 0) > room:
            message = f"The context has room for only {room:,} new tokens, so that is the limit."
            self._notices.append(Notice("max_new_tokens_reduced", message))
        return min(question.max_tokens or room, room)

    def _matcher(self, question: Question, json_rule: str | None, in_reasoning: bool) -> Any:
        """The grammar's matcher, or None if the answer is free."""
        rules = self._toolbox.rules(json_rule and "json_content")
        if json_rule:
            rules = f"{rules}\n{json_rules('json_content', json_rule, may_break_lines(question))}"
        if rules is None:
            return None
        start = self._start_rule(in_reasoning)
        try:
            lark = f"start: {start}\n{rules}\nANYTHING: /(?s:.+)/"
            matcher = self._text_processor.grammars.matcher(lark, self._scope)
        except GrammarError as error:
            raise _grammar_refusal(str(error), self._param) from None
        if json_rule and question.fields.stop_on_repetition and not self._toolbox.markers:
            return LoopBreaker(matcher, self._text_processor, in_reasoning)
        return matcher

    def _start_rule(self, in_reasoning: bool) -> str:
        """The grammar's `answer`, after any reasoning, which stays free."""
        text_processor = self._text_processor
        markers = text_processor.plugin.thinking
        if not markers or markers.close not in text_processor.vocabulary.added:
            return "answer"
        thought = rf"ANYTHING? {text_processor.lark_of(markers.close)} /\n{{1,2}}/?"
        if in_reasoning:
            return f"{thought} answer"
        # Some models open their reasoning themselves.
        if text_processor.prompts.thinks_unasked if self._thinking is None else self._thinking:
            return f"({text_processor.lark_of(markers.open)} {thought})? answer"
        return "answer"


def _thinking(question: Question, context: Context) -> bool | None:
    """Whether the model is to reason first. None leaves that to its template.

    Reasoning would spend a task's tokens and its deadline, so a task has it only on request. A
    checkpoint with no switch was trained to reason always, and is left to do so.
    """
    is_unasked = question.task is not None and question.fields.thinking is None
    if is_unasked and context.text_processor.prompts.has_thinking_switch:
        return False
    return question.fields.thinking


def may_break_lines(question: Question) -> bool:
    """Whether JSON may have line ends and a fence, which one of the caller's stops could cut."""
    return not any("\n" in stop or "`" in stop for stop in question.fields.stop)


def _grammar_refusal(cause: str, param: str) -> RequestError:
    """llguidance's reason for not compiling a schema, in our words."""
    fault = "is too complex, or uses what no grammar can express. Simplify it"
    if "unsatisfiable" in cause.lower():
        fault = "allows no value at all. Look for bounds or types that contradict each other"
    elif "pointer" in cause.lower() or "reference" in cause.lower():
        fault = "has a `$ref` that leads nowhere, or in a circle"
    return RequestError("invalid_schema", f"`{param}` {fault}.", param)
