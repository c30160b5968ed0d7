"""A conversation to the token ids and positions that a model reads."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from transformers.utils.chat_template_utils import render_jinja_template

from processing.errors import RequestError, StartupError

from .base import Ids, Layout, Plugin
from .vocabulary import Vocabulary

# As chat templates take it: `role`, `content` as a list of text, image and video parts, and perhaps
# `tool_calls` or `tool_call_id`.
Message = dict[str, Any]


@dataclass(frozen=True)
class Prompt:
    ids: Ids
    positions: Ids  # [axis, token]
    slots: list[Ids]  # for each picture or clip, the indexes of the tokens that take its features
    in_reasoning: bool  # the template has opened the model's reasoning

    def positions_after(self, start: int, count: int) -> Ids:
        """The positions of `count` tokens of the answer, from its `start`th."""
        following = self.positions[:, -1:].max() + 1 + start
        return np.tile(following + np.arange(count), (len(self.positions), 1))


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


class PromptBuilder:
    def __init__(self, plugin: Plugin) -> None:
        if not plugin.chat_template:
            raise StartupError(
                "The model has no chat template. Copy the base model's chat_template.jinja (or "
                "chat_template.json) and tokenizer files into its folder."
            )
        self.plugin, self.template = plugin, plugin.chat_template
        self.vocabulary = Vocabulary(plugin.tokenizer)
        self._token_names = plugin.tokenizer.special_tokens_map
        if plugin.feature_tokens[0] not in self.vocabulary.added:
            raise StartupError(
                f"The model's tokenizer lacks {plugin.feature_tokens[0]}. "
                "Copy the base model's tokenizer files into its folder."
            )
        self.feature_ids = self.ids_of(plugin.feature_tokens)
        placeholders = filter(None, (plugin.video_placeholder, plugin.image_placeholder))
        self._placeholder = re.compile("|".join(map(re.escape, placeholders)))
        hello = [{"role": "user", "content": [text_part("Hello")]}]
        on, off, usual = (self._run_template(hello, None, mode) for mode in (True, False, None))
        self.can_think = on != off or self._opens_reasoning(on)
        self.thinks_unasked = usual != off

    def ids_of(self, tokens: Sequence[str]) -> list[int]:
        """The ids of those control tokens that this model has."""
        return [self.vocabulary.added[token] for token in tokens if token in self.vocabulary.added]

    def render(
        self, messages: list[Message], tools: list[Any] | None = None, thinking: bool | None = None
    ) -> str:
        """The template's text, with a placeholder for each picture."""
        if thinking and not self.can_think:
            message = "This checkpoint cannot think. Leave `thinking` out, or serve one that can."
            raise RequestError("unsupported", message, "thinking")
        messages, tools = self.vocabulary.escape(messages), self.vocabulary.escape(tools)
        if "tools" not in self.template:
            messages, tools = self._with_tools_as_text(messages, tools), None
        try:
            text = self._run_template(_system_first(messages), tools, thinking)
        except Exception:  # a template may raise anything
            message = (
                "The model's chat template cannot express these messages or tools. Include a "
                "user message, and keep pictures out of system and assistant messages."
            )
            raise RequestError("invalid_request", message, "messages") from None
        if thinking is False and self.plugin.thinking and self._opens_reasoning(text):
            text += f"\n{self.plugin.thinking.close}\n\n"
        return text

    def expand(self, rendered: str, layouts: Sequence[Layout]) -> Prompt:
        """Replace each placeholder with its picture's tokens."""
        between = self._placeholder.split(rendered)
        if len(between) != len(layouts) + 1:
            message = "This model's template drops a picture. Send pictures in user messages."
            raise RequestError("unsupported", message, "messages")
        pairs = zip(layouts, between[1:], strict=True)
        text = between[0] + "".join(layout.text + after for layout, after in pairs)
        ids = np.array(self.vocabulary.encode(text), np.int64)
        ends = np.cumsum([layout.tokens for layout in layouts], dtype=np.int64)
        slots = np.split(np.flatnonzero(np.isin(ids, self.feature_ids)), ends)[:-1]
        positions = self.plugin.positions(ids, layouts, slots)
        return Prompt(ids, positions, slots, self._opens_reasoning(rendered))

    def _run_template(self, messages: list[Message], tools: Any, thinking: bool | None) -> str:
        rendered, _ = render_jinja_template(
            [messages],
            tools=tools or None,
            chat_template=self.template,
            add_generation_prompt=True,
            **self._token_names,
            **self.plugin.template_options(thinking),
        )
        return str(rendered[0])

    def _opens_reasoning(self, text: str) -> bool:
        markers = self.plugin.thinking
        return markers is not None and text.rstrip().endswith(markers.open + markers.label)

    def _with_tools_as_text(self, messages: list[Message], tools: Any) -> list[Message]:
        """Tools, calls and results in plain messages, for a template that would drop them."""
        opener, closer, _ = self.plugin.tools.markers
        plain = []
        if tools:
            listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
            how = f'{opener}{{"name": "...", "arguments": {{...}}}}{closer}'
            offer = f"You can call these functions:\n{listed}\nTo call one, answer with {how}"
            plain.append({"role": "system", "content": [text_part(offer)]})
        for message in messages:
            role, content = message["role"], list(message["content"])
            if role == "tool":
                role, content = "user", [text_part("The function returned: "), *content]
            for call in message.get("tool_calls", ()):
                content.append(
                    text_part(opener + json.dumps(call["function"], ensure_ascii=False) + closer)
                )
            plain.append({"role": role, "content": content or [text_part("")]})
        return plain


def _system_first(messages: list[Message]) -> list[Message]:
    """Templates drop or refuse every system message but a first one."""
    texts = [part["text"] for m in messages if m["role"] == "system" for part in m["content"]]
    system = [{"role": "system", "content": [text_part("\n\n".join(texts))]}] if texts else []
    return system + [message for message in messages if message["role"] != "system"]
