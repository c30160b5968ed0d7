"""llguidance matchers, compiled on the caller's thread and kept for the next of the same scope."""

import json
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from .cache_scope import NO_KEY, CacheScope

# They bound the time that compiling, and each step, may take. An optional property takes four
# items of a row, and the largest schema holds a few thousand.
_LIMITS = LLParserLimits(max_items_in_row=20_000, step_max_items=200_000, verbose_errors=False)


class GrammarError(ValueError):
    """The message says what about the schema llguidance cannot compile."""


class Grammars:
    def __init__(self, tokenizer: Any, vocabulary_size: int, stops: Collection[int]) -> None:
        size = max(vocabulary_size, len(tokenizer))
        self.tokenizer = LLTokenizer(_with_tags_hidden(tokenizer), size, sorted(stops))
        self._compiled = lru_cache(maxsize=64)(self._compile)

    def matcher(self, lark: str, scope: CacheScope = NO_KEY) -> LLMatcher:
        """A matcher for one sequence: they cannot be shared.

        A grammar with a caller's text needs that caller's `scope`, or its speed would give it away.
        """
        return self._compiled(lark, scope.text).deep_copy()

    def _compile(self, lark: str, _salt: bytes) -> LLMatcher:
        matcher = LLMatcher(self.tokenizer, lark, log_level=0, limits=_LIMITS)
        matcher.compute_bitmask()
        if matcher.is_error():
            raise GrammarError(matcher.get_error())
        return matcher


def _with_tags_hidden(tokenizer: Any) -> str:
    """The tokenizer as JSON, with its tags renamed so that no text spells one.

    llguidance tokenizes the text that it forces. An enum's "<think>" would become the tag's own
    token, which the grammar then refuses. Grammars name tags by id.
    """
    stored = json.loads(tokenizer.backend_tokenizer.to_str())
    model, names = stored["model"], {}
    for token in stored["added_tokens"] if model["type"] == "BPE" else ():
        if (tag := token["content"]).startswith("<") and tag.endswith(">"):
            token["content"] = names[tag] = f"<\0{tag[1:]}"
    if in_vocabulary := {tag for tag in names if tag in model["vocab"]}:
        model["vocab"] |= {names[tag]: model["vocab"].pop(tag) for tag in in_vocabulary}
        model["merges"] = [m for m in model["merges"] if in_vocabulary.isdisjoint((*m, "".join(m)))]
        model["unk_token"] = names.get(model["unk_token"], model["unk_token"])
    return json.dumps(stored | {"truncation": None, "padding": None})


def compiles(schema: dict[str, Any]) -> bool:
    """False for what llguidance cannot express, such as a pattern with a lookahead."""
    grammar = LLMatcher.grammar_from_lark(f"start: %json {json.dumps(schema)}")
    return not LLMatcher.validate_grammar(grammar)
