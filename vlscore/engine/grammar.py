"""llguidance matchers, compiled on the caller's thread and kept for the next request."""

import json
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import llguidance.hf
from llguidance import LLMatcher, LLParserLimits


class GrammarError(ValueError):
    """The message says what about the schema llguidance cannot compile."""


class Grammars:
    def __init__(self, tokenizer: Any, vocabulary_size: int, stops: Collection[int]) -> None:
        size = max(vocabulary_size, len(tokenizer))
        self.tokenizer = llguidance.hf.from_tokenizer(tokenizer, size, sorted(stops))
        # Its fuel bounds the time that compiling, and each step, may take.
        self._limits = LLParserLimits(verbose_errors=False)
        self._compiled = lru_cache(maxsize=32)(self._compile)

    def matcher(self, lark: str) -> LLMatcher:
        """A matcher for one sequence: they cannot be shared."""
        return self._compiled(lark).deep_copy()

    def _compile(self, lark: str) -> LLMatcher:
        matcher = LLMatcher(self.tokenizer, lark, log_level=0, limits=self._limits)
        matcher.compute_bitmask()
        if matcher.is_error():
            raise GrammarError(matcher.get_error())
        return matcher


def enforces_pattern(pattern: str) -> bool:
    """False for what is beyond a regular language, such as a lookahead."""
    schema = {"type": "string", "pattern": pattern}
    grammar = LLMatcher.grammar_from_lark(f"start: %json {json.dumps(schema)}")
    return not LLMatcher.validate_grammar(grammar)
