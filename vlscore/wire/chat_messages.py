"""The messages of a chat request, as clients send them and as chat templates take them."""

import json
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from plugins.markup import Message, text_part
from processing.errors import RequestError
from processing.pages import too_many_pictures

from ..contract.field_types import Fields, Text
from ..contract.json_text import parse_json
from ..contract.request import Upload, upload_part
from ..contract.settings import Settings
from .fields import File, upload

# What clients and gateways such as LiteLLM attach to a message, a part, a call or a tool.
ECHOED = (
    *("cache_control", "prompt_cache_breakpoint", "provider_specific_fields", "extra_content"),
    *("annotations", "index"),
)
_LOW_DETAIL_TOKENS = 256
_Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def _as_link(value: Any) -> Any:
    """Clients often give the URL itself, where OpenAI has an object around it."""
    return {"url": value} if isinstance(value, str | list) else value


def unsupported(param: str, cure: str) -> RequestError:
    return RequestError(
        "unsupported", f"The service does not support this `{param}`. {cure}", param
    )


class Link(Fields):
    ignored = ("format", "mime_type")  # a file's bytes say what it is
    url: File
    detail: Annotated[Literal["auto", "low", "high", "original"], _Lowered] = "auto"


class Attachment(Fields):
    ignored = ("filename", "format")
    file_data: File = None
    file_id: str | None = None


class Part(Fields):
    """One part of a message's content: text or a file."""

    synonyms: ClassVar[dict[str, str]] = {"refusal": "text"}
    ignored = (*ECHOED, "id", "uuid")
    type: Annotated[str, _Lowered]
    text: Text | None = None
    image_url: Annotated[Link, BeforeValidator(_as_link)] | None = None
    video_url: Annotated[Link, BeforeValidator(_as_link)] | None = None
    file: Attachment | None = None
    input_audio: Any = None

    def as_upload(self, param: str) -> Upload:
        if self.type == "image_url" and self.image_url:
            budget = _LOW_DETAIL_TOKENS if self.image_url.detail == "low" else None
            return upload(self.image_url.url, f"{param}.image_url")._replace(budget=budget)
        if self.type == "video_url" and self.video_url:
            return upload(self.video_url.url, f"{param}.video_url", is_video=True)
        if self.type == "file" and self.file:
            if self.file.file_id:
                raise unsupported(f"{param}.file.file_id", "Send the file as `file_data`.")
            return upload(self.file.file_data, f"{param}.file")
        if self.type in ("text", "image_url", "video_url", "file"):
            raise RequestError("invalid_request", f"`{param}.{self.type}` is missing.", param)
        raise unsupported(f"{param}.type", "Use text, image_url, file or video_url.")


class Called(Fields):
    """The function and arguments of a call that the model made earlier in the chat."""

    ignored = (*ECHOED, "parsed_arguments")
    name: Text
    arguments: Any = "{}"

    def for_template(self, param: str, settings: Settings) -> dict[str, Any]:
        """The call as a chat template takes it.

        Arguments that are no JSON object stay text: a model must see its slip to mend it.
        """
        text = self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)
        try:
            value = parse_json(text.strip() or "{}", settings.max_json_depth, f"{param}.arguments")
        except RequestError as error:
            if error.code == "too_large":
                raise
            value = text
        return {"name": self.name, "arguments": value if isinstance(value, dict) else text}


class PastCall(Fields):
    ignored = ECHOED
    id: Text = ""
    type: Literal["function"] = "function"
    function: Called


class ChatMessage(Fields):
    ignored = (
        *(*ECHOED, "id", "parsed", "refusal", "audio"),
        *("thinking_blocks", "reasoning_items", "reasoning_details"),  # other makers' own records
    )
    idle: ClassVar[dict[str, Any]] = {"images": []}
    role: Annotated[
        Literal["system", "developer", "user", "assistant", "tool", "function"], _Lowered
    ]
    content: Annotated[
        list[Annotated[Part, BeforeValidator(lambda v: text_part(v) if isinstance(v, str) else v)]],
        Field(fail_fast=True),
        BeforeValidator(
            lambda value: [value] if isinstance(value, str) else value,
            json_schema_input_type=str | list[Part],
        ),
    ] = []
    name: Any = None
    reasoning_content: Any = None
    reasoning: Any = None
    tool_calls: list[PastCall] = []
    tool_call_id: Text | None = None
    function_call: Called | None = None

    def internal(self, param: str, uploads: list[Upload], settings: Settings) -> Message:
        """The message as a chat template takes it. Its files are added to `uploads`."""
        role = {"developer": "system", "function": "tool"}.get(self.role, self.role)
        content = []
        for number, part in enumerate(self.content):
            where = f"{param}.content[{number}]"
            if part.type in ("text", "refusal") and part.text is not None:
                content.append(text_part(part.text))
                continue
            if role in ("system", "assistant"):
                raise unsupported(where, "Send files in user or tool messages.")
            if len(uploads) == settings.max_images:
                raise too_many_pictures(settings.max_images, where)
            content.append(upload_part(len(uploads)))
            uploads.append(part.as_upload(where))
        message: Message = {"role": role, "content": content or [text_part("")]}
        calls = [(call.id, call.function) for call in self.tool_calls]
        if calls := calls + ([("", self.function_call)] if self.function_call else []):
            message["tool_calls"] = [
                {
                    "id": id_,
                    "type": "function",
                    "function": call.for_template(f"{param}.tool_calls", settings),
                }
                for id_, call in calls
            ]
        texts = {
            "tool_call_id": self.tool_call_id,
            "name": role == "tool" and self.name,
            "reasoning_content": self.reasoning_content or self.reasoning,
        }
        return message | {
            key: text for key, text in texts.items() if text and isinstance(text, str)
        }
