"""Documents of any length, which take several requests."""

import math
import time
from collections.abc import Generator, Iterator
from threading import Event
from typing import Any

from processing.errors import StartupError, quoted

from ..contract.request import Upload
from ..contract.settings import MB
from ..wire.scoring import ScoringRequest
from .base import Client
from .replies import Reply, merged

_BYTES_A_PAGE = 2 * MB
_MOST_PAGES = 16


def is_by_page(request: ScoringRequest) -> bool:
    return bool(request.each_page or request.convert)


def whole(
    client: Client, request: ScoringRequest, upload: Upload, stop: Event | None = None
) -> Reply:
    """One reply with every page, however often `next_pages` has to be followed."""
    began, parts = time.monotonic(), [client.answer(request, [upload], stop)]
    while rest := parts[-1].get("next_pages"):
        if not parts[-1]["pages"] or any(rest == part["next_pages"] for part in parts[:-1]):
            raise StartupError(f"The endpoint does not get past pages {quoted(rest)}.")
        parts.append(client.answer(request.model_copy(update={"pages": rest}), [upload], stop))
    return parts[0] if len(parts) == 1 else merged(parts, time.monotonic() - began)


def portions(
    client: Client, request: ScoringRequest, numbers: list[int], file_bytes: int
) -> Iterator[ScoringRequest]:
    """A request for each page, so that pages end one by one and spread over instances.

    Each carries the whole file, so where that would be the greater cost it takes a few pages.
    """
    is_costly = client.url or request.text_layer
    step = min(math.ceil(file_bytes / _BYTES_A_PAGE), _MOST_PAGES) if is_costly else 1
    for start in range(0, len(numbers), step):
        pages = ",".join(map(str, numbers[start : start + step]))
        yield request.model_copy(update={"pages": pages})


def page_by_page(
    client: Client,
    request: ScoringRequest,
    uploads: list[Upload],
    numbers: dict[int, list[int]],
    stop: Event | None = None,
) -> Generator[Reply, None, None]:
    """Replies that together hold those pages of each upload, in order."""

    def answer(job: tuple[int, ScoringRequest]) -> Reply:
        file, portion = job
        reply = whole(client, portion, uploads[file], stop)
        _set_file(reply, file)
        return reply

    jobs = [
        (file, portion)
        for file, own in numbers.items()
        for portion in portions(client, request, own, len(uploads[file].data))
    ]
    return client.in_flight(answer, jobs, in_order=True)


def _set_file(reply: dict[str, Any], file: int) -> None:
    """Each file was sent alone, and so came back as the first."""
    for row in *reply.get("images", ()), *(reply.get("sources") or {}).values():
        row["file"] = file
    for page in reply.get("pages", ()):
        page["file"] = file
    for part in *reply.get("pages", ()), *reply.get("answers", {}).values():
        _set_file(part, file)
