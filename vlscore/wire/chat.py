"""The chat dialect's request: OpenAI's Chat Completions."""

import json
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from plugins.prompt import Message, text_part
from processing.errors import RequestError, quoted
from processing.pages import too_many_pictures

from ..service.request import Extract, Question, Request, Tool, Tools, Upload, upload_part
from ..service.settings import Settings
from .fields import (
    Budgets,
    Count,
    Fields,
    File,
    GenerationFields,
    Real,
    Text,
    Whole,
    from_json_text,
    upload,
)
from .json_text import parse_json

_LOW_DETAIL_TOKENS = 256
_MOST_TOOLS = 128
_Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def _wrapped(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _unsupported(param: str, cure: str) -> RequestError:
    return RequestError(
        "unsupported", f"The service does not support this `{param}`. {cure}", param
    )


class Link(Fields):
    url: File
    detail: Annotated[Literal["auto", "low", "high", "original"], _Lowered] = "auto"


class Attachment(Fields):
    ignored = ("filename",)
    file_data: File = None
    file_id: str | None = None


class Part(Fields):
    synonyms: ClassVar[dict[str, str]] = {"refusal": "text"}
    ignored = ("cache_control", "annotations", "id", "index")
    type: Annotated[str, _Lowered]
    text: Text | None = None
    image_url: Annotated[Link, _wrapped("url")] | None = None
    video_url: Annotated[Link, _wrapped("url")] | None = None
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
                raise _unsupported(f"{param}.file.file_id", "Send the file as `file_data`.")
            return upload(self.file.file_data, f"{param}.file")
        if self.type in ("text", "image_url", "video_url", "file"):
            raise RequestError("invalid_request", f"`{param}.{self.type}` is missing.", param)
        raise _unsupported(f"{param}.type", "Use text, image_url, file or video_url.")


class Called(Fields):
    ignored = ("parsed_arguments",)
    name: Text
    arguments: Any = "{}"

    def for_template(self, param: str, settings: Settings) -> dict[str, Any]:
        arguments = self.arguments
        if isinstance(arguments, str):
            arguments = parse_json(arguments or "{}", settings.max_json_depth, f"{param}.arguments")
        return {"name": self.name, "arguments": arguments}


class PastCall(Fields):
    ignored = ("index",)
    id: Text = ""
    type: Literal["function"] = "function"
    function: Called


class ChatMessage(Fields):
    ignored = (
        "name",
        "parsed",
        "refusal",
        "annotations",
        "audio",
        "reasoning",
        "reasoning_content",
    )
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
    tool_calls: list[PastCall] = []
    tool_call_id: Text | None = None
    function_call: Called | None = None

    def internal(self, param: str, uploads: list[Upload], settings: Settings) -> Message:
        """Adds its files to `uploads`."""
        role = {"developer": "system", "function": "tool"}.get(self.role, self.role)
        content = []
        for number, part in enumerate(self.content):
            where = f"{param}.content[{number}]"
            if part.type in ("text", "refusal") and part.text is not None:
                content.append(text_part(part.text))
                continue
            if role in ("system", "assistant"):
                raise _unsupported(where, "Send files in user or tool messages.")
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
        return message | ({"tool_call_id": self.tool_call_id} if self.tool_call_id else {})


class Function(Fields):
    name: str = Field(pattern=r"^[\w.-]{1,128}$")
    description: Text = ""
    parameters: dict[str, Any] = {}
    strict: bool = False


class OfferedTool(Fields):
    type: Literal["function"] = "function"
    function: Function


class NamedSchema(Fields):
    ignored = ("name", "strict")  # every schema is enforced
    description: Text | None = None
    schema_: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(Fields):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(Fields):
    ignored = ("include_obfuscation", "continuous_usage_stats")
    include_usage: bool = False


class TemplateOptions(Fields):
    enable_thinking: bool | None = None


class ChatRequest(GenerationFields, Budgets):
    """OpenAI's Chat Completions, with the scoring request's budgets and deadline."""

    synonyms: ClassVar[dict[str, str]] = dict.fromkeys(
        ("max_tokens", "max_new_tokens"), "max_completion_tokens"
    )
    ignored = (
        *("model", "user", "metadata", "store", "service_tier", "prediction", "safety_identifier"),
        *("prompt_cache_key", "prompt_cache_retention"),
    )

    messages: Annotated[
        list[ChatMessage], Field(min_length=1, fail_fast=True), BeforeValidator(from_json_text)
    ]
    max_completion_tokens: Count | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    response_format: ResponseFormat | None = None
    show_schema: bool = True
    tools: list[OfferedTool] = Field([], max_length=_MOST_TOOLS)
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    logprobs: bool = False
    top_logprobs: Whole | None = Field(None, ge=0, le=20)
    logit_bias: dict[int, Annotated[Real, Field(ge=-100, le=100)]] = {}
    reasoning_effort: str | None = Field(
        None, description="`none` or `minimal` turns thinking off."
    )
    chat_template_kwargs: TemplateOptions = TemplateOptions()
    # Each of these would change the answer, so any value but its default is refused.
    n: Whole = 1
    modalities: list[str] = ["text"]
    verbosity: str = "medium"
    audio: Any = None
    web_search_options: Any = None
    functions: Any = None
    function_call: Any = None

    def internal(self, settings: Settings) -> Request:
        for name in (
            "n",
            "modalities",
            "verbosity",
            "audio",
            "web_search_options",
            "functions",
            "function_call",
        ):
            if getattr(self, name) != ChatRequest.model_fields[name].default:
                raise _unsupported(name, "Use `tools`." if "function" in name else "Leave it out.")
        uploads: list[Upload] = []
        messages = [
            m.internal(f"messages[{n}]", uploads, settings) for n, m in enumerate(self.messages)
        ]
        question = Question(
            messages,
            self._extract(),
            self._tools(),
            max_tokens=self.max_completion_tokens,
            sampling=self.sampling() | {"logit_bias": self.logit_bias},
            stop=self.stop,
            thinking=self._thinking(),
            stop_on_repetition=self.stop_on_repetition,
            top_logprobs=(self.top_logprobs or 0) if self.wants_logprobs else None,
        )
        return self.request(uploads, {"": question}, False, settings)

    @property
    def wants_logprobs(self) -> bool:
        return self.logprobs or bool(self.top_logprobs)

    def _thinking(self) -> bool | None:
        effort = self.reasoning_effort and self.reasoning_effort not in ("none", "minimal")
        choices = self.thinking, self.chat_template_kwargs.enable_thinking, effort
        return next((bool(choice) for choice in choices if choice is not None), None)

    def _extract(self) -> Extract | None:
        if self.response_format is None or self.response_format.type == "text":
            return None
        if self.response_format.type == "json_object":
            return Extract({"type": "object"}, False, "response_format")
        if not (named := self.response_format.json_schema):
            raise RequestError(
                "invalid_request", "`response_format.json_schema` is missing.", "response_format"
            )
        described = {"description": named.description} if named.description else {}
        return Extract(described | named.schema_, self.show_schema, "response_format")

    def _tools(self) -> Tools | None:
        offered = [
            Tool(
                f.name, f.description, {"type": "object", "properties": {}} | f.parameters, f.strict
            )
            for f in (tool.function for tool in self.tools)
        ]
        names = [tool.name for tool in offered]
        if len(set(names)) < len(names):
            raise RequestError("invalid_request", "Two of the `tools` have one name.", "tools")
        match self.tool_choice:
            case "none":
                return None
            case "auto":
                return Tools(offered, parallel=self.parallel_tool_calls)
            case "required" if offered:
                return Tools(offered, "required", parallel=self.parallel_tool_calls)
            case {"function": {"name": str(name)}} | str(name) if name in names:
                return Tools(offered, "required", name)
        message = (
            f"`tool_choice` is {quoted(json.dumps(self.tool_choice))}. It should be auto, none, "
            "or, with `tools`, required or one of their names."
        )
        raise RequestError("invalid_request", message, "tool_choice")
