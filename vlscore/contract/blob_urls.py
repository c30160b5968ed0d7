"""Which URLs are blobs that the service may read. Nothing here touches the network."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote

# Stricter than a URL parser, so that no two parsers can disagree about the host.
_URL = re.compile(
    r"https://(?P<host>[a-z0-9.-]+)(:(?P<port>[0-9]{1,5}))?"
    r"(?P<path>/[^?#]*)?(\?(?P<query>[^#]*))?(#.*)?",
    re.ASCII | re.IGNORECASE,
)
_ACCOUNT = re.compile(r"[a-z0-9]{3,24}", re.ASCII | re.IGNORECASE)
# Clients and servers resolve dot segments, and Azure reads a backslash as a slash.
_STRAYING = re.compile(r"/\.\.?(/|$)|[\\\x00-\x1f\x7f]")
_LONGEST_URL = 16_384


class BlobUrl(NamedTuple):
    address: str  # in one spelling, with no query
    query: str  # a secret, if it holds a SAS

    @classmethod
    def parse(cls, text: str) -> "BlobUrl | None":
        if len(text) > _LONGEST_URL or not (url := _URL.fullmatch(text)):
            return None
        try:
            path = unquote(url["path"] or "", errors="strict")
            escaped = quote(path)
        except UnicodeError:
            return None
        if _STRAYING.search(path):
            return None
        port = "" if url["port"] in (None, "443") else f":{url['port']}"
        query = (url["query"] or "").lstrip("?").replace("&amp;", "&")
        # A signature is base64, whose unescaped plus a form turns into a space.
        return cls(f"https://{url['host'].lower()}{port}{escaped}", re.sub("[+ ]", "%2B", query))

    def is_in(self, prefixes: Iterable[str]) -> bool:
        return any(self.address.startswith(prefix) for prefix in prefixes)


def listed_prefixes(listed: object) -> tuple[str, ...]:
    """The URL prefix of each listed account, host or container. Each ends with a slash."""
    prefixes = []
    for entry in re.findall(r"""[^\s,;"'\[\]()]+""", str(listed)):  # a list serves too
        if _ACCOUNT.fullmatch(entry):
            entry += ".blob.core.windows.net"
        url = BlobUrl.parse(entry if "://" in entry else f"https://{entry}")
        if url is None or url.query or "." not in url.address.split("/")[2]:
            raise ValueError(
                "list accounts' names, or https URLs of accounts or containers, between commas, "
                "with no SAS, key or wildcard"
            )
        prefixes.append(url.address.rstrip("/") + "/")
    return tuple(prefixes)
