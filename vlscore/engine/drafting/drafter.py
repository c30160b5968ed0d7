"""One answer's drafts: a chain of the likeliest guesses, for as long as it is likely to hold."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from plugins.prompt import Prompt

from .lookups import FORCED, Guess, TextLookup, Tokenizer, TokenLookup, folded

LONGEST_DRAFT = 11
MOST_ACCEPTED = 2048  # tokens of one answer, since admission reserves KV cache for them
_PRIOR_WEIGHT = 2.0  # in guesses
_MEMORY = 0.95  # what each new guess leaves of the weight of earlier ones
# How models spell JSON, until an answer shows its own way. Each "@" is a key.
_USUAL_JSON = '{"@": "a", "@": 1, "@": "b"}', '```json\n{\n  "@": 1,\n  "@": "a",\n  "@": "b"\n}'


class _Odds:
    """How often each kind of guess has come true in this answer, drafted or not."""

    def __init__(self) -> None:
        self._kinds = defaultdict[Hashable, tuple[float, float]](lambda: (0.0, 0.0))
        self._hits = self._expected = 0.0

    def of(self, guess: Guess) -> float:
        hits, tries = self._kinds[guess.kind]
        trust = min(1.0, (self._hits + 1) / (self._expected + 1))
        return (hits + _PRIOR_WEIGHT * guess.prior * trust) / (tries + _PRIOR_WEIGHT)

    def record(self, guess: Guess, token: int) -> None:
        hit, (hits, tries) = guess.token == token, self._kinds[guess.kind]
        self._kinds[guess.kind] = hits * _MEMORY + hit, tries * _MEMORY + 1
        self._hits = self._hits * _MEMORY + hit
        self._expected = self._expected * _MEMORY + guess.prior


class _Lookups(NamedTuple):
    tokens: TokenLookup
    text: TextLookup

    def after(self, token: int, forced: list[int]) -> Self:
        tokens = self.tokens.after([token, FORCED] if forced else [token])
        return type(self)(tokens, self.text.after([token, *forced]))

    def guesses(self) -> list[Guess]:
        return [guess for lookup in self if (guess := lookup.guess())]


class _Link(NamedTuple):
    """One choice in a draft: what was guessed, the tokens that were drafted, and where they led."""

    guesses: list[Guess]
    tokens: list[int] | None = None
    lookups: _Lookups | None = None


class Drafter:
    """Proposes one answer's next tokens, from its own request's text and no other."""

    def __init__(self, tokenizer: Tokenizer, prompt: Prompt, document: str, matcher: Any) -> None:
        tokens = TokenLookup(tokenizer)
        for sample in _USUAL_JSON if matcher else ():
            for part in sample.split("@"):
                tokens = tokens.after([*tokenizer.encode(part), FORCED])
        words = np.delete(prompt.ids, np.concatenate([[], *prompt.slots]).astype(int))
        self._lookups = _Lookups(
            tokens.after(words.tolist()), TextLookup(tokenizer, folded(document))
        )
        # A copy, so that trying a token cannot disturb the answer's own matcher.
        self._matcher = matcher and matcher.deep_copy()
        self._odds, self._links = _Odds(), list[_Link]()

    def propose(self, limit: int, least_chance: float) -> list[int]:
        """At most `limit` tokens, each with that chance of being accepted."""
        draft, lookups, chance, self._links = list[int](), self._lookups, 1.0, []
        while len(draft) < limit:
            guesses = lookups.guesses()
            best = max(filter(self._is_allowed, guesses), key=self._odds.of, default=None)
            if not best or (chance := chance * self._odds.of(best)) < least_chance:
                self._links.append(_Link(guesses))
                break
            tokens = self._try(best.token)
            draft, lookups = draft + tokens, lookups.after(best.token, tokens[1:])
            self._links.append(_Link(guesses, tokens, lookups))
        if self._matcher and draft:
            self._matcher.rollback(len(draft))
        return draft[:limit]

    def note(self, tokens: list[int]) -> None:
        """The answer's next token, then those that the grammar forced after it."""
        link = self._links.pop(0) if self._links else _Link([])
        for guess in link.guesses:
            self._odds.record(guess, tokens[0])
        if link.lookups and link.tokens == tokens:
            self._lookups = link.lookups
        else:
            self._lookups, self._links = self._lookups.after(tokens[0], tokens[1:]), []
        if self._matcher:
            self._matcher.consume_tokens(tokens)

    def _is_allowed(self, guess: Guess) -> bool:
        return not self._matcher or bool(self._matcher.validate_tokens([guess.token]))

    def _try(self, token: int) -> list[int]:
        if not self._matcher:
            return [token]
        self._matcher.consume_token(token)
        self._matcher.consume_tokens(forced := self._matcher.compute_ff_tokens())
        return [token, *forced]
