"""`TextProcessor`, which turns messages into tokens and tokens into text, on any thread."""

import json
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plugins.base import Plugin
from plugins.markup import Message
from plugins.prompt import Prompt, PromptBuilder
from processing.errors import RequestError
from processing.pages import EACH_PAGE

from ..engine.grammar import Grammars
from ..engine.jobs import Visual
from ..engine.loading.checkpoint import read_json
from ..engine.sampler import SamplingParams
from ..media.visuals import Fitted

_MOST_CHARACTERS_A_TOKEN = 24  # on average; longer text is refused without the time to tokenize it
_MODEL_SAMPLING = ("temperature", "top_p", "top_k", "repetition_penalty")


class TextProcessor:
    """A model's tokenizer, chat template, stop tokens and sampling defaults."""

    def __init__(self, plugin: Plugin, folder: Path, max_context: int = 2**31) -> None:
        self.plugin, self.prompts = plugin, PromptBuilder(plugin)
        self.vocabulary = self.prompts.vocabulary
        config, file = plugin.config.get_text_config(), folder / "generation_config.json"
        generation = read_json(file) if file.exists() else {}
        self.size: int = config.vocab_size
        self.context: int = min(config.max_position_embeddings, max_context)
        self._own_sampling = {
            name: generation[name] for name in _MODEL_SAMPLING if generation.get(name)
        }
        if self._own_sampling.get("top_k") == 1:
            # That is how Qwen2-VL and 2.5-VL say "greedy", and it would undo any `temperature`.
            self._own_sampling.pop("top_k")
            self._own_sampling.pop("top_p", None)
            self._own_sampling.pop("temperature", None)
        # Checkpoints disagree with themselves about where a turn ends, so every source counts.
        self.stops = set(self.prompts.ids_of(plugin.end_of_turn))
        configured = generation.get("eos_token_id", getattr(config, "eos_token_id", None))
        for ids in configured, plugin.tokenizer.eos_token_id:
            listed = ids if isinstance(ids, list) else [ids]
            self.stops |= {token for token in listed if token is not None and token < self.size}
        self._grammars: Grammars | None = None
        self._making_grammars = threading.Lock()
        self._known = len(plugin.tokenizer)
        self._added = {token: text.encode() for text, token in self.vocabulary.added.items()}
        markers = [*(plugin.thinking or ()), *plugin.tools.markers, *plugin.tools.other_tokens]
        if plugin.writes_special_tokens:
            markers += self.vocabulary.special.values()
        self._silent = self.vocabulary.special.keys() - set(self.prompts.ids_of(markers))

    @property
    def grammars(self) -> Grammars:
        """Made on first use, which takes seconds for a large vocabulary."""
        with self._making_grammars:
            if self._grammars is None:
                self._grammars = Grammars(self.plugin.tokenizer, self.size, self.stops)
            return self._grammars

    def piece(self, token: int, skip_special: bool = True) -> bytes:
        """A token's text. Special tokens that an answer is split at are never skipped."""
        if (skip_special and token in self._silent) or token >= self._known:
            return b""
        if token in self._added:
            return self._added[token]
        if self.vocabulary.is_byte_level:
            return self.vocabulary.token_bytes(token)
        return self.grammars.tokenizer.decode_bytes([token])

    def plain_piece(self, token: int) -> bytes:
        return b"" if token in self._added else self.piece(token)

    def first_token(self, text: str) -> int:
        return self.vocabulary.first_token(text)

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(self.vocabulary.escape(text))

    def lark_of(self, marker: str) -> str:
        """A marker in a grammar: a token if the model has one for it, and otherwise text."""
        token = self.vocabulary.added.get(marker)
        return json.dumps(marker) if token is None else f"<[{token}]>"

    def sampling(self, given: Mapping[str, Any]) -> SamplingParams:
        """The sampling parameters: greedy unless asked, with the model's own in the gaps."""
        if any(not 0 <= token < self.size for token in given.get("logit_bias", ())):
            message = f"`logit_bias` has a token id outside the model's 0 to {self.size - 1}."
            raise RequestError("invalid_request", message, "logit_bias")
        narrowed = given.get("top_p", 1) < 1 or given.get("top_k", 0) > 0
        if not given.get("temperature", narrowed):
            return SamplingParams(**given)
        return SamplingParams(**{"temperature": 1.0, **self._own_sampling, **given})

    def prompt(
        self, messages: list[Message], media: Fitted, thinking: bool | None, tools: Any = None
    ) -> tuple[Prompt, list[Visual]]:
        placed, visuals = media.place(messages)
        characters = sum(len(part.get("text", "")) for m in placed for part in m["content"])
        longest = self.context * _MOST_CHARACTERS_A_TOKEN
        if media.tokens >= self.context or characters > longest:
            raise self._too_long(media.tokens + characters // _MOST_CHARACTERS_A_TOKEN, media)
        if len(rendered := self.prompts.render(placed, tools, thinking)) > longest:
            raise self._too_long(len(rendered) // _MOST_CHARACTERS_A_TOKEN, media)
        prompt = self.prompts.expand(rendered, [visual.layout for visual in visuals])
        if len(prompt.ids) >= self.context:
            raise self._too_long(len(prompt.ids), media)
        return prompt, visuals

    def _too_long(self, tokens: int, media: Fitted) -> RequestError:
        cure = "Shorten the text."
        if tokens - media.tokens < self.context and media.tokens:
            fewer = f", choose fewer `pages`, or {EACH_PAGE}" if len(media.items) > 1 else ""
            cure = f"The pictures take {media.tokens:,}: lower `max_image_tokens`{fewer}."
        message = (
            f"The request takes {tokens:,} tokens or more, which leaves no room for an answer "
            f"in the context of {self.context:,}. {cure}"
        )
        return RequestError("context_length_exceeded", message)
