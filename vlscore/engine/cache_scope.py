"""Which earlier requests' work a request may reuse.

A cache hit shows, in the usage and in the timing. So a caller who could hit on another's text could
read it, by guessing a token at a time. Each key in the caches is therefore salted with a scope.
"""

import hashlib
import secrets
from typing import NamedTuple, Self

_SALT_BYTES = 32
_EVERYONE = bytes(_SALT_BYTES)


class CacheScope(NamedTuple):
    """Two salts. Requests can share only what they salt alike."""

    files: bytes = _EVERYONE  # for features, and for a prompt's tokens before any caller's text
    text: bytes = _EVERYONE  # for the rest of the prompt, and for its grammar
    keeps_text: bool = False  # whether a later job can have the same `text`, and so use that rest

    @classmethod
    def of(cls, prompt_cache_key: str | None, has_many_jobs: bool = False) -> Self:
        """With no key, files are shared with all who hold them, and text only within a request."""
        if not prompt_cache_key:
            return cls(_EVERYONE, secrets.token_bytes(_SALT_BYTES), has_many_jobs)
        salt = hashlib.sha256(prompt_cache_key.encode(errors="surrogatepass")).digest()
        return cls(salt, salt, True)

    def features_key(self, digest: bytes) -> bytes:
        """A picture's key in the encoder cache."""
        return self.files + digest


NO_KEY = CacheScope()
