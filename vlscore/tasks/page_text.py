"""`page_text`: the pages' own words in an extraction's prompt."""

from collections.abc import Sequence

from plugins.markup import Message, text_part

from ..contract.request import Extract, Question


def shows_page_text(question: Question) -> bool:
    """Whether the prompt gets the pages' words. A chat's never does: it is its caller's own."""
    task = question.task
    return isinstance(task, Extract) and task.as_printed and question.fields.page_text


def page_text(texts: Sequence[str], picture_count: int) -> str:
    """The words of a request's first pictures, each under a heading."""
    parts = []
    for number, text in enumerate(texts, 1):
        if text:
            which = "the page" if picture_count == 1 else f"page {number}"
            parts.append(f"The text of {which}:\n{text}\n\n".replace("\t", "  "))
    return "".join(parts)


def with_page_text(messages: list[Message], text: str) -> list[Message]:
    """The messages with `text` just after the last picture.

    There, prompts with the text share its prefill, and those without still share the pictures'.
    """
    if not text:
        return messages
    *earlier, message = messages
    parts = list(message["content"])
    after = 1 + max(at for at, part in enumerate(parts) if part["type"] == "upload")
    if after < len(parts):  # in one part, since some templates trim each
        text += parts.pop(after)["text"]
    parts.insert(after, text_part(text))
    return [*earlier, message | {"content": parts}]
