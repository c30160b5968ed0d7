"""Streaming from an endpoint. Only chats stream tokens, so a plain question is sent as one."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

from processing.errors import StartupError

from ..contract.fields import GenerationFields, SharedFields
from ..contract.reply import Reply
from ..contract.request import Delta, Upload
from ..contract.settings import Settings
from ..wire.scoring import ScoringRequest
from .failures import refusal_in
from .redaction import Redactor

_SHARED = GenerationFields.model_fields.keys() | SharedFields.model_fields.keys()
_TRANSLATED = {"prompt", "system", "max_new_tokens"}
_CIRCUMSTANCES = ("model", "images", "videos", "warnings", "timings")


def as_chat(
    request: ScoringRequest, uploads: list[Upload], settings: Settings
) -> dict[str, Any] | None:
    """The request as the body of a streamed chat, or None if a chat would answer differently."""
    if request.model_dump(exclude_defaults=True).keys() - _SHARED - _TRANSLATED:
        return None
    question = request.question(uploads, settings)
    order = [part["index"] for part in question.messages[-1]["content"] if "index" in part]
    if question.notices or order != sorted(order):  # a chat numbers its files as they come
        return None
    messages = [
        message | {"content": [_part(part, uploads) for part in message["content"]]}
        for message in question.messages
    ]
    return request.model_dump(include=_SHARED, exclude_unset=True) | {
        "messages": messages,
        "max_tokens": question.max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def file_params(chat: dict[str, Any], uploads: list[Upload]) -> dict[str, str]:
    """The caller's name for each file, keyed by the name that the service's errors give it."""
    *earlier, last = chat["messages"]
    names = {b64encode(upload.data).decode(): upload.param for upload in uploads}
    return {
        f"messages[{len(earlier)}].content[{number}].{kind}": names[part[kind]["url"]]
        for number, part in enumerate(last["content"])
        if (kind := part["type"]) != "text"
    }


def _part(part: dict[str, Any], uploads: list[Upload]) -> dict[str, Any]:
    if part["type"] != "upload":
        return part
    upload = uploads[part["index"]]
    kind = "video_url" if upload.is_video else "image_url"
    return {"type": kind, kind: {"url": b64encode(upload.data).decode()}}


def read_chat(chunks: Iterable[dict[str, Any]], redactor: Redactor) -> Iterator[Delta | Reply]:
    """A streamed chat's deltas, and last the scoring reply that they add up to."""
    reply: dict[str, Any] = {"result": ""}
    content = reasoning = ""  # held back, since a key could come a few characters at a time
    for chunk in chunks:
        if refusal := refusal_in(chunk):
            raise refusal
        reply |= {key: chunk[key] for key in _CIRCUMSTANCES if key in chunk}
        if usage := chunk.get("usage"):
            del usage["total_tokens"]
            cached = usage.pop("prompt_tokens_details")
            reply["usage"] = usage | cached
        for choice in chunk.get("choices", ()):
            new = choice["delta"]
            new_content, content = redactor.split(content + (new.get("content") or ""))
            new_reasoning, reasoning = redactor.split(reasoning + (new.get("reasoning") or ""))
            if "finish_detail" in choice:
                reply["finish_reason"] = choice["finish_detail"]
                new_content += redactor.text(content)
                new_reasoning += redactor.text(reasoning)
            delta = Delta(new_content, new_reasoning)
            reply["result"] += delta.content
            if delta.reasoning:
                reply["reasoning"] = reply.get("reasoning", "") + delta.reasoning
            yield delta
    if "finish_reason" not in reply:
        raise StartupError("The endpoint's answer broke off. Ask again.")
    yield Reply.model_validate(reply)
