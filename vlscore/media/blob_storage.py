"""Reads one blob with Azure's SDK. Its errors are reworded, since the SDK's may quote a SAS."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl

from azure.core import MatchConditions
from azure.core.credentials import TokenCredential
from azure.core.exceptions import (
    AzureError,
    ClientAuthenticationError,
    ServiceRequestTimeoutError,
    ServiceResponseTimeoutError,
)
from azure.identity import ManagedIdentityCredential
from azure.storage.blob import BlobClient, LinearRetry

from processing.errors import Code, RequestError

from ..contract.blob_urls import BlobUrl
from ..contract.settings import MB

SILENCE_SECONDS = 10  # for each of three tries
_CHUNK_BYTES = 4 * MB

# These write out the URLs that they are given.
for _name in "urllib3.connectionpool", "urllib3.connection":
    logging.getLogger(_name).addFilter(lambda record: "sig=" not in record.getMessage())


def managed_identity(client_id: str | None) -> TokenCredential | None:
    """The endpoint's identity. Off Azure ML there is none, and the SDK would search for one."""
    if os.environ.get("MSI_ENDPOINT") and os.environ.get("MSI_SECRET"):
        return ManagedIdentityCredential(client_id=client_id)
    return None


class Blob:
    def __init__(self, url: BlobUrl, param: str, identity: TokenCredential | None) -> None:
        query = dict(parse_qsl(url.query))
        self._param, self._is_signed = param, "sig" in query
        self._identity = None if self._is_signed else identity
        self._etag: str | None = None
        try:
            self._client = BlobClient.from_blob_url(
                f"{url.address}?{url.query}",
                self._identity,
                version_id=query.get("versionid"),
                permit_redirects=False,
                retry_policy=LinearRetry(backoff=1, retry_total=2, random_jitter_range=1),
                connection_timeout=SILENCE_SECONDS,
                read_timeout=SILENCE_SECONDS,
                max_single_get_size=_CHUNK_BYTES,
                max_chunk_get_size=_CHUNK_BYTES,
            )
        except ValueError:
            raise self._error("names no blob. It should end in /CONTAINER/NAME.") from None

    def size(self) -> int:
        with self._in_our_words():
            properties = self._client.get_blob_properties(**_untraced())
        if not properties.size:
            raise self._error("is an empty blob, or a folder. Upload the file again.")
        if properties.blob_tier == "Archive":
            raise self._error("is an archived blob. Rehydrate it first.")
        self._etag = properties.etag
        return properties.size

    def chunks(self) -> Iterator[bytes]:
        """The bytes of the version that `size` measured, as stored: inflating has no bound."""
        with self._in_our_words():
            yield from self._client.download_blob(
                etag=self._etag,
                match_condition=MatchConditions.IfNotModified,
                decompress=False,
                **_untraced(),
            ).chunks()

    def close(self) -> None:
        self._client.close()

    def _error(self, words: str, code: Code = "invalid_request") -> RequestError:
        return RequestError(code, f"`{self._param}` {words}", self._param)

    @contextmanager
    def _in_our_words(self) -> Iterator[None]:
        try:
            yield
        except AzureError as error:
            raise self._explained(error) from None

    def _explained(self, error: AzureError) -> RequestError:
        response = getattr(error, "response", None)
        status = response.status_code if response else 0
        cause = response.headers.get("x-ms-error-code") if response else None
        if isinstance(error, ClientAuthenticationError) and not cause and status not in (401, 403):
            words = "needs a token, and the endpoint's identity gave none. Try again, and check "
            return self._error(f"{words}VLSCORE_BLOB_CLIENT_ID.", "internal_error")
        if 300 <= status < 400:
            return self._error("redirects elsewhere, and no redirect is followed.", "unsupported")
        if status in (401, 403) or cause == "PublicAccessNotPermitted":
            return self._error(self._why_denied(cause))
        if status == 404:
            private = "" if self._is_signed or self._identity else " A private one needs a SAS."
            return self._error(
                f"names a blob that does not exist. Check its container and name, and their "
                f"letter case.{private}"
            )
        if status == 412:
            return self._error("was overwritten while it was read. Try again.", "internal_error")
        if 400 <= status < 500 and status not in (408, 429):
            return self._error(f"was refused by Blob Storage with status {status}. Check the URL.")
        timeouts = ServiceRequestTimeoutError, ServiceResponseTimeoutError
        if isinstance(error, timeouts) or isinstance(error.inner_exception, timeouts):
            return self._error("timed out: Blob Storage went silent. Try again.", "internal_error")
        return self._error(
            "could not be fetched: Blob Storage is busy or out of reach. Try again, and check "
            "that the endpoint's network can reach the account.",
            "internal_error",
        )

    def _why_denied(self, cause: str | None) -> str:
        if self._is_signed:
            return (
                "has a SAS that Blob Storage refused. Check that it is whole, has not expired and "
                "allows reading, and that the account's firewall admits the endpoint."
            )
        if not self._identity:
            return "is private, and this service has no managed identity. Add a SAS to the URL."
        if cause == "AuthorizationFailure":
            return "is behind a firewall. Let the endpoint's network reach the storage account."
        return (
            "may not be read by the endpoint's identity. Give that the role Storage Blob Data "
            "Reader, which can take some minutes to work, or add a SAS to the URL."
        )


def _untraced() -> dict[str, Any]:
    """The options that turn tracing off, since a span would hold the URL."""
    return {"tracing_options": {"enabled": False}}
