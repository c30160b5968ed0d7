"""`locate`: boxes in pixels of the upright picture as it was sent."""

from dataclasses import replace

from plugins import boxes
from processing.errors import RequestError
from processing.picture import Picture

from ..contract.reply import Found
from ..contract.request import Answer, Locate, Question
from ..schema.schema import Schema
from .base import Context, Turn, Turns, instructed
from .generate import Generation, may_break_lines


def locate(question: Question, task: Locate, context: Context) -> Turns[Answer]:
    """Ask for boxes in the family's own words, and read them from its answer."""
    plugin, pictures = context.text_processor.plugin, context.media.pictures()
    if plugin.boxes is None:
        message = f"{plugin.family} cannot give boxes. `locate` needs one of the Qwen families."
        raise RequestError("unsupported", message, "locate")
    if len(pictures) != 1 or len(context.media.items) != 1:
        message = "`locate` takes exactly one picture. For a document, choose one with `pages`."
        raise RequestError("invalid_request", message, "locate")
    [(_, picture, layout)] = pictures
    schema, one_line = plugin.boxes.schema, not may_break_lines(question)
    rule = Schema(schema, "locate", max_kb=64).lark(one_line) if schema else None
    messages = instructed(question.messages, plugin.boxes.request(task.target))
    generation = Generation(replace(question, messages=messages), context, rule)
    yield Turn([generation], streamed=True)

    answer = generation.answer()
    distinct = dict.fromkeys(
        (found.label or task.target, _in_pixels(found, picture))
        for found in plugin.boxes.find(answer.text, layout.size)
    )
    answer.reply.objects = [Found(label=label, box=[*box]) for label, box in distinct]
    return answer


def _in_pixels(found: boxes.Found, picture: Picture) -> tuple[int, ...]:
    axes = zip((found.box[::2], found.box[1::2]), picture.size, picture.coverage, strict=True)
    (left, right), (top, bottom) = (
        sorted(round(min(share / covered, 1) * side) for share in shares)
        for shares, side, covered in axes
    )
    return left, top, right, bottom
