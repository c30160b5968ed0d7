"""The request that a run asks of every file, and the digest that its stored answers carry."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from processing.errors import RequestError, StartupError

from ..contract.field_types import plain_name
from ..contract.request import Upload
from ..contract.settings import Settings
from ..wire.body import parse_body
from ..wire.scoring import ScoringRequest

_CHANGE_NO_ANSWER = ("deadline_ms", "stream", "prompt_cache_key")


def read_request(path: Path | None, settings: Settings, **flags: Any) -> ScoringRequest:
    """A scoring request with no file, checked before any model is loaded.

    `flags` are fields from the command line, which replace the file's.
    """
    try:
        fields = parse_body(path.read_bytes(), "", b"", settings) if path else {}
        flags = {name: value for name, value in flags.items() if value is not None}
        replaced = set(map(plain_name, flags))
        kept = {name: value for name, value in fields.items() if plain_name(name) not in replaced}
        request = ScoringRequest.read(kept | flags, settings)
        if request.uploads(settings):
            raise StartupError(f"{path} holds a file. In a batch, each file takes that place.")
        request.internal([Upload(b"", "file")], settings)
    except (OSError, RequestError) as error:
        where = f" in {path}" if path else ""
        raise StartupError(f"The request{where} cannot be used. {error}") from None
    return request


def request_id(request: ScoringRequest, origin: list[Any], but: Iterable[str] = ()) -> str:
    """A digest of all that shapes an answer. It is stored, so it must never change in meaning.

    Fields at their defaults are left out: one that a later release adds then changes nothing.
    """
    given = request.model_dump(
        by_alias=True, exclude_defaults=True, exclude={*_CHANGE_NO_ANSWER, *but}
    )
    text = json.dumps([*origin, sorted(given.items())])
    return hashlib.sha256(text.encode()).hexdigest()[:16]
