"""Which pages of a document to read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from .errors import RequestError, quoted

MOST_PAGES = 2000  # with `each_page`: of a document, and of a reply
EACH_PAGE = "set `each_page` in a scoring request, to ask of one page at a time"
_RANGE = re.compile(r"(?:file([0-9]{1,9}):)?([0-9]{1,9})(?:(-)([0-9]{0,9}))?")
_LONGEST = 16_384


@dataclass(frozen=True)
class Pages:
    ranges: tuple[tuple[int, int | None], ...] = ((1, None),)
    files: tuple[int, ...] = ()  # the file of each range, unless they are for every file

    @classmethod
    def parse(cls, text: str) -> "Pages":
        """From "1-3,5". "4-" runs to the end. "file0:4-,file2:1" leaves other files out."""
        tidy = re.sub(r" ?[-\u2013\u2014] ?", "-", " ".join(text[:_LONGEST].split()))
        if tidy.lower() in ("", "all"):
            return cls()
        ranges, files = [], list[int]()
        for part in re.split(r"[,; ]+", tidy.strip(",; ")):
            match = _RANGE.fullmatch(part)
            first = int(match[2]) if match else 0
            last = (int(match[4]) if match[4] else None) if match and match[3] else first
            files += [int(match[1])] if match and match[1] else files[-1:]
            ranges.append((first, last))
            is_whole = len(text) <= _LONGEST and len(files) in (0, len(ranges))
            if first < 1 or (last is not None and last < first) or not is_whole:
                message = f'`pages` is {quoted(text)}. Count from 1, and write it like "1-3,5".'
                raise RequestError("invalid_request", message, "pages")
        return cls(tuple(ranges), tuple(files))

    @staticmethod
    def spelling(places: Sequence[tuple[int, int]], name_files: bool) -> str:
        """What `parse` reads as these pairs of a file and a page."""
        parts = []
        for file, group in groupby(places, lambda place: place[0]):
            name = f"file{file}:" if name_files else ""
            numbers = enumerate(page for _, page in group)
            for _, run in groupby(numbers, lambda pair: pair[1] - pair[0]):
                first, *rest = (page for _, page in run)
                parts.append(f"{name}{first}-{rest[-1]}" if rest else f"{name}{first}")
                name = ""
        return ",".join(parts)

    def by_file(self, count: int) -> dict[int, "Pages"]:
        """The choice for each of so many files that has any."""
        if not self.files:
            return dict.fromkeys(range(count), self)
        if (last := max(self.files)) >= count:
            message = f"`pages` names file{last}, but the request has {count}, counted from 0."
            raise RequestError("invalid_request", message, "pages")
        pairs = list(zip(self.files, self.ranges, strict=True))
        return {
            file: Pages(tuple(chosen for own, chosen in pairs if own == file))
            for file in sorted(set(self.files))
        }

    def within(self, page_count: int) -> "Pages":
        """Those of them that a document has. If it has none they all stay, for `of` to refuse."""
        ranges = [(first, min(last or page_count, page_count)) for first, last in self.ranges]
        kept = tuple((first, last) for first, last in ranges if first <= last)
        return Pages(kept) if kept else self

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
    cure = "Send fewer, or choose some with `pages`."
    if limit < MOST_PAGES:
        cure = f"Send fewer, choose some with `pages`, or {EACH_PAGE}."
    message = (
        f"A request may hold {limit:,} pictures or pages, and `{param}` takes it past that. {cure}"
    )
    return RequestError("too_large", message, param)
