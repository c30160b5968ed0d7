"""Downloads the blobs that a request names, within its limits and its deadline."""

import math
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import TypeVar

from processing.encoding import not_opened
from processing.errors import RequestError

from ..contract.blob_urls import BlobUrl
from ..contract.request import Request, Upload
from ..contract.settings import Settings
from .allowance import Allowance
from .aside import aside

_POLL_SECONDS = 0.2
_COPIES = 2  # as chunks, and joined
T = TypeVar("T")


class Blobs:
    """The service's access to the storage accounts that its settings list."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        if settings.blob_accounts:
            from . import blob_storage  # only then is the SDK worth its time and memory

            self._open = blob_storage.Blob
            self.identity = blob_storage.managed_identity(settings.blob_client_id)

    def fetch(self, request: Request, allowance: Allowance) -> Request:
        """The request with bytes for each URL. All are checked before any is downloaded."""
        uploads = list(request.uploads)
        urls = {n: self._allowed(upload) for n, upload in enumerate(uploads) if upload.url}
        if not urls:
            return request

        def in_time(number: int, work: Callable[[], T]) -> T:
            future = aside(work, "blob")  # the SDK puts no limit on a call's length
            while (left := allowance.deadline - time.monotonic()) > 0:
                if wait([future], min(left, _POLL_SECONDS)).done:
                    return future.result()
                allowance.check()
            raise _too_slow(uploads[number].param, time.monotonic() - allowance.arrived)

        with ExitStack() as stack:
            blobs = {
                n: stack.enter_context(closing(self._open(url, uploads[n].param, self.identity)))
                for n, url in urls.items()
            }
            sent, fetched = sum(len(upload.data) for upload in uploads), 0
            for number, blob in blobs.items():
                fetched += in_time(number, blob.size)
                if sent + fetched > self._settings.max_body_bytes:
                    raise self._too_large(uploads[number].param)
            allowance.reserve(_COPIES * fetched)
            for number, blob in blobs.items():
                read = partial(in_time, number, partial(next, blob.chunks(), b""))
                data = b"".join(iter(read, b""))
                uploads[number] = uploads[number]._replace(data=data, url=None)
            allowance.reserve((1 - _COPIES) * fetched)
        return replace(request, uploads=uploads)

    def _allowed(self, upload: Upload) -> BlobUrl:
        if not (listed := self._settings.blob_accounts):
            raise not_opened(upload.param)
        if (url := BlobUrl.parse(upload.url or "")) and url.is_in(listed):
            return url
        message = (
            f"`{upload.param}` is not the https URL of a blob in an account that "
            "VLSCORE_BLOB_ACCOUNTS lists, and the service opens no other. Send the file's bytes "
            "as base64, or have the account listed."
        )
        raise RequestError("unsupported", message, upload.param)

    def _too_large(self, param: str) -> RequestError:
        message = (
            f"With the blob in `{param}`, the request's files are over "
            f"{self._settings.max_body_mb:g} MB. Send smaller or fewer files."
        )
        return RequestError("too_large", message, param)


def _too_slow(param: str, seconds: float) -> RequestError:
    message = (
        f"`{param}` timed out: it was still being fetched from Blob Storage after {seconds:.1f} s. "
        "Raise `deadline_ms`, or send a smaller file."
    )
    return RequestError("deadline_too_short", message, param, math.ceil(seconds * 1000))
