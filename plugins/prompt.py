"""Turns a conversation into the token ids and positions that a model reads."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from transformers.utils.chat_template_utils import render_jinja_template

from processing.errors import RequestError, StartupError

from .base import Ids, Layout, Plugin
from .markup import Message, text_part
from .vocabulary import Vocabulary


@dataclass(frozen=True)
class Prompt:
    """A tokenized prompt, with its pictures' tokens in place."""

    ids: Ids
    positions: Ids  # [axis, token]
    slots: list[Ids]  # for each picture or clip, the indexes of the tokens that take its features
    in_reasoning: bool  # the template has opened the model's reasoning
    public_length: int = 0  # of its opening pictures, with only the template's text before them

    def positions_after(self, start: int, count: int) -> Ids:
        """The positions of `count` tokens of the answer, from its `start`th."""
        following = self.positions[:, -1:].max() + 1 + start
        return np.tile(following + np.arange(count), (len(self.positions), 1))


class PromptBuilder:
    """Runs a model's chat template. It never changes, so every thread may use it."""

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
        self.has_thinking_switch = on != off
        self.can_think = self.has_thinking_switch or self._opens_reasoning(on)
        self.thinks_unasked = usual != off
        self._prefers_strings = self._takes_strings()
        self._openings, self._gaps = self._own_texts()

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
            messages, tools = self.plugin.tools.as_text(messages, tools or []), None
        elif not self.plugin.tools.writes_json:
            messages = [_with_named_arguments(message) for message in messages]
        messages = _system_first(messages)
        if self._prefers_strings:
            messages = _with_strings(messages)
        try:
            text = self._run_template(messages, tools, thinking)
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
        public_length = self._public_length(between, slots)
        return Prompt(ids, positions, slots, self._opens_reasoning(rendered), public_length)

    def _public_length(self, between: list[str], slots: list[Ids]) -> int:
        """Where the last picture ends that has none of a caller's text before it."""
        length = 0
        for number, slot in enumerate(slots):
            if between[number] not in (self._gaps if number else self._openings):
                break
            length = int(slot[-1]) + 1
        return length

    def _own_texts(self) -> tuple[set[str], set[str]]:
        """What the template itself writes before a first picture or clip, and between two."""
        openings, gaps = set(), set()
        kinds = ("image", "video") if self.plugin.video_placeholder else ("image",)
        for first, second, thinking in product(kinds, kinds, (None, False, True)):
            content = [{"type": first}, {"type": second}, text_part("Hello")]
            with suppress(RequestError):
                rendered = self.render([{"role": "user", "content": content}], None, thinking)
                opening, *others = self._placeholder.split(rendered)
                openings.add(opening)
                gaps.update(others[:-1])
        return openings, gaps

    def _run_template(self, messages: list[Message], tools: Any, thinking: bool | None) -> str:
        options = dict(self.plugin.transcription.template_options)
        options |= self.plugin.template_options(thinking)
        rendered, _ = render_jinja_template(
            [messages],
            tools=tools or None,
            chat_template=self.template,
            add_generation_prompt=True,
            **self._token_names,
            **options,
        )
        return str(rendered[0])

    def _opens_reasoning(self, text: str) -> bool:
        markers = self.plugin.thinking
        return markers is not None and text.rstrip().endswith(markers.open + markers.label)

    def _takes_strings(self) -> bool:
        """Whether the template says the same of a string as of a list of parts, spaces aside."""
        roles = "system", "user", "assistant", "user"
        listed = [{"role": role, "content": [text_part("Hello")]} for role in roles]
        try:
            texts = [self._run_template(m, None, None) for m in (listed, _with_strings(listed))]
        except Exception:  # a template may raise anything
            return False
        return len({"".join(t.split()) for t in texts}) == 1


def _with_strings(messages: list[Message]) -> list[Message]:
    """Give lone text as a string, as templates expect. In a list, even no text counts as some."""
    return [
        message | {"content": parts[0]["text"]}
        if len(parts := message["content"]) == 1 and parts[0]["type"] == "text"
        else message
        for message in messages
    ]


def _with_named_arguments(message: Message) -> Message:
    """Put a past call's malformed arguments in a parameter, for markup that is not JSON."""
    calls = [
        call | {"function": call["function"] | {"arguments": {"arguments": arguments}}}
        if isinstance(arguments := call["function"]["arguments"], str)
        else call
        for call in message.get("tool_calls", ())
    ]
    return message | {"tool_calls": calls} if calls else message


def _system_first(messages: list[Message]) -> list[Message]:
    """Join the system messages at the start, since templates drop or refuse any other."""
    texts = [part["text"] for m in messages if m["role"] == "system" for part in m["content"]]
    system = [{"role": "system", "content": [text_part("\n\n".join(texts))]}] if texts else []
    return system + [message for message in messages if message["role"] != "system"]
