"""`schema`: data that is valid under a JSON Schema, with a confidence for each leaf."""

from processing.errors import Notice, RequestError

from ..confidence import confidence
from ..request import Extract, Question
from ..schemas import Schema
from .base import Context, instructed
from .generate import Generation, refusal


class Extraction(Generation):
    def __init__(self, question: Question, task: Extract, context: Context) -> None:
        self._schema = schema = Schema(task.schema, task.param, context.settings.max_schema_kb)
        messages = question.messages
        if task.show_schema:
            messages = instructed(
                messages, f"Answer in compact JSON that fits this schema: {schema.shown}"
            )
        super().__init__(question, context, messages, schema.lark(), needs_logprobs=True)

    def uncompilable(self, cause: str) -> RequestError:
        return refusal(cause, self._schema.param)

    def conclude(self) -> None:
        answer = self.answer
        if answer.calls:
            return
        data, fault = None, f"was cut short ({answer.finish_reason})"
        if answer.finish_reason == "stop" and self.parser.channel != "stopped":
            data, fault = self._schema.read(answer.text)  # type: ignore[assignment]
        scores = {} if fault else confidence(answer.logprobs)
        answer.fields = {
            "data": data,
            "confidence": scores,
            "min_confidence": min(scores.values(), default=None),
        }
        if fault:
            answer.notices.append(Notice("no_data", f"There is no `data`: the answer {fault}."))
