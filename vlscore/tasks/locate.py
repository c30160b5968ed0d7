"""`locate`: boxes in pixels of the upright picture as it was sent."""

from plugins.boxes import Found
from processing.errors import RequestError

from ..contract.request import Locate, Question
from ..schema.schema import Schema
from .base import Context, instructed
from .generate import Generation, may_break_lines


class Location(Generation):
    def __init__(self, question: Question, task: Locate, context: Context) -> None:
        plugin, pictures = context.text_processor.plugin, context.media.pictures()
        if plugin.boxes is None:
            message = f"{plugin.family} cannot give boxes. `locate` needs one of the Qwen families."
            raise RequestError("unsupported", message, "locate")
        if len(pictures) != 1 or len(context.media.items) != 1:
            message = "`locate` takes exactly one picture. For a document, choose one with `pages`."
            raise RequestError("invalid_request", message, "locate")
        self._boxes, self._target = plugin.boxes, task.target
        _, self._picture, self._layout = pictures[0]
        schema, spaced = self._boxes.schema, not may_break_lines(question)
        rule = Schema(schema, "locate", max_kb=64).lark(spaced) if schema else None
        messages = instructed(question.messages, self._boxes.request(task.target))
        super().__init__(question, context, messages, rule)

    def conclude(self) -> None:
        found = self._boxes.find(self.answer.text, self._layout.size)
        boxes = {(item.label or self._target, self._in_pixels(item)): None for item in found}
        self.answer.fields = {"objects": [{"label": label, "box": [*box]} for label, box in boxes]}

    def _in_pixels(self, found: Found) -> tuple[int, ...]:
        axes = zip(
            (found.box[::2], found.box[1::2]),
            self._picture.size,
            self._picture.coverage,
            strict=True,
        )
        (left, right), (top, bottom) = (
            sorted(round(min(share / covered, 1) * side) for share in shares)
            for shares, side, covered in axes
        )
        return left, top, right, bottom
