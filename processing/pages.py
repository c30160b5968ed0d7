"""Which pages of a document to read."""

import re
from dataclasses import dataclass

from .errors import RequestError, quoted

_RANGE = re.compile(r"([0-9]{1,9})(?:(-)([0-9]{0,9}))?")
_LONGEST = 4096


@dataclass(frozen=True)
class Pages:
    ranges: tuple[tuple[int, int | None], ...] = ((1, None),)

    @classmethod
    def parse(cls, text: str) -> "Pages":
        """From "1-3,5". "4-" runs to the end."""
        tidy = re.sub(r" ?[-\u2013\u2014] ?", "-", " ".join(text[:_LONGEST].split()))
        if tidy.lower() in ("", "all"):
            return cls()
        ranges = []
        for part in re.split(r"[,; ]+", tidy.strip(",; ")):
            match = _RANGE.fullmatch(part)
            first = int(match[1]) if match else 0
            last = (int(match[3]) if match[3] else None) if match and match[2] else first
            if first < 1 or (last is not None and last < first) or len(text) > _LONGEST:
                message = f'`pages` is {quoted(text)}. Count from 1, and write it like "1-3,5".'
                raise RequestError("invalid_request", message, "pages")
            ranges.append((first, last))
        return cls(tuple(ranges))

    def of(self, page_count: int, limit: int, param: str) -> list[int]:
        """The page numbers in the order asked, each once."""
        numbers: dict[int, None] = {}
        for first, last in self.ranges:
            if (asked := last or first) > page_count:
                message = f"`pages` asks for page {asked}, but `{param}` has {page_count}."
                raise RequestError("invalid_request", message, "pages")
            numbers |= dict.fromkeys(range(first, (last or page_count) + 1)[: limit + 1])
            if len(numbers) > limit:
                raise too_many_pictures(limit, param)
        return list(numbers)


def too_many_pictures(limit: int, param: str) -> RequestError:
    message = (
        f"A request may hold {limit} pictures or pages, and `{param}` takes it past that. "
        "Send fewer, or choose some with `pages`."
    )
    return RequestError("too_large", message, param)
