"""The chat dialect's request: OpenAI's Chat Completions."""

import json
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from processing.errors import RequestError, quoted

from ..contract.field_types import Count, Fields, Real, Text, Whole, from_json_text
from ..contract.fields import GenerationFields, SharedFields
from ..contract.request import Extract, Question, Request, Tool, Tools, Upload
from ..contract.settings import Settings
from .chat_messages import ECHOED, ChatMessage, unsupported
from .fields import declared_fields, internal_request

_MOST_TOOLS = 128
_UNSUPPORTED = "n modalities verbosity audio web_search_options functions function_call".split()


class Function(Fields):
    name: str = Field(pattern=r"^[\w.-]{1,128}$")
    description: Text = ""
    parameters: dict[str, Any] = {}
    strict: bool = False

    def internal(self) -> Tool:
        parameters = self.parameters or {"type": "object", "properties": {}}
        typed = parameters if "type" in parameters else {"type": "object"} | parameters
        return Tool(self.name, self.description, typed, self.strict)


class OfferedTool(Fields):
    ignored = ECHOED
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


def _name_of(tool: Any) -> str:
    match tool:
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            return name
    return ""


class ChatRequest(GenerationFields, SharedFields):
    """OpenAI's Chat Completions, with the scoring request's budgets and deadline."""

    synonyms: ClassVar[dict[str, str]] = dict.fromkeys(
        ("max_tokens", "max_new_tokens"), "max_completion_tokens"
    )
    ignored = (
        *("model", "user", "metadata", "store", "service_tier", "prediction", "safety_identifier"),
        *("prompt_cache_retention", "prompt_cache_options"),
    )
    idle: ClassVar[dict[str, Any]] = {  # vLLM's defaults, which its clients spell out
        "add_generation_prompt": True,
        "best_of": 1,
        "continue_final_message": False,
        "echo": False,
        "ignore_eos": False,
        "include_stop_str_in_output": False,
        "length_penalty": 1,
        "min_p": 0,
        "min_tokens": 0,
        "stop_token_ids": [],
        "use_beam_search": False,
    }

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
    skip_special_tokens: bool = Field(True, description="False keeps tokens such as DocTags'.")
    # Each of these would change the answer, so any value but its default is refused.
    n: Whole = 1
    modalities: list[str] = ["text"]
    verbosity: str = "medium"
    audio: Any = None
    web_search_options: Any = None
    functions: Any = None
    function_call: Any = None

    def internal(self, settings: Settings) -> Request:
        for name in _UNSUPPORTED:
            if getattr(self, name) != ChatRequest.model_fields[name].default:
                raise unsupported(name, "Use `tools`." if "function" in name else "Leave it out.")
        uploads: list[Upload] = []
        messages = [
            m.internal(f"messages[{n}]", uploads, settings) for n, m in enumerate(self.messages)
        ]
        has_schema = bool(self.response_format and self.response_format.type == "json_schema")
        fields = declared_fields(
            self,
            thinking=self._thinking(),
            show_schema=self.show_schema and has_schema,
            stream=False,  # a chat streams tokens, and never pages
        )
        question = Question(
            messages,
            fields,
            self._extract(),
            self._tools(),
            max_tokens=self.max_completion_tokens,
            sampling=self.sampling() | {"logit_bias": self.logit_bias},
            top_logprobs=(self.top_logprobs or 0) if self.wants_logprobs else None,
            skip_special_tokens=self.skip_special_tokens,
        )
        return internal_request(fields, uploads, {"": question}, settings)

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
            return Extract({"type": "object"}, "response_format")
        if not (named := self.response_format.json_schema):
            raise RequestError(
                "invalid_request", "`response_format.json_schema` is missing.", "response_format"
            )
        described = {"description": named.description} if named.description else {}
        return Extract(described | named.schema_, "response_format")

    def _tools(self) -> Tools | None:
        offered = [tool.function.internal() for tool in self.tools]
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
            case {"allowed_tools": {"mode": "auto" | "required" as mode, "tools": list(listed)}}:
                allowed = [_name_of(tool) for tool in listed]
                if all(name in names for name in allowed) and (allowed or mode == "auto"):
                    return Tools(offered, mode, parallel=self.parallel_tool_calls, allowed=allowed)
        message = (
            f"`tool_choice` is {quoted(json.dumps(self.tool_choice))}. It should be auto, none, "
            "or, with `tools`, required, one of their names, or `allowed_tools` with some of them."
        )
        raise RequestError("invalid_request", message, "tool_choice")
