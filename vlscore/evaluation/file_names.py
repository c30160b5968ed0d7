"""Which file a name in the truth's `file` column means."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from processing.errors import StartupError, quoted

Parts = tuple[str, ...]  # of a path


def match_files(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """The present file for each wanted name that has one.

    A wanted name may have more or fewer folders than its file, and may lack the extension.
    """
    index = _Index(present)
    matched = {}
    for name in wanted:
        found = index.candidates(name)
        if len(found) > 1:
            raise StartupError(
                f"The truth's {quoted(name)} may be {quoted(found[0])} or {quoted(found[1])}. "
                "Write its folder and its extension in the `file` column."
            )
        if found:
            matched[name] = found[0]
    # 2025/a.pdf has no result if a.pdf is in the truth too.
    claims = Counter(matched.values())
    return {
        name: file
        for name, file in matched.items()
        if claims[file] == 1 or _parts(name) in _spellings(file)
    }


class _Index:
    """Files by every name that they may go by, so that no look-up scans them."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_path = defaultdict[Parts, list[str]](list)
        self._by_ending = defaultdict[Parts, list[str]](list)
        for file in files:
            for parts in _spellings(file):
                self._by_path[parts].append(file)
                for ending in _without_folders(parts):
                    self._by_ending[ending].append(file)

    def candidates(self, name: str) -> list[str]:
        """The files that fit `name` best."""
        parts = _parts(name)
        if same := self._by_path.get(parts):
            with_extension = [file for file in same if _parts(file) == parts]
            return [name] if name in same else with_extension or same
        if deeper := self._by_ending.get(parts):
            return deeper
        shallower = (self._by_path.get(ending) for ending in _without_folders(parts))
        return next(filter(None, shallower), [])


def _parts(name: str) -> Parts:
    folded = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return PurePosixPath(folded.lstrip("/")).parts


def _spellings(file: str) -> set[Parts]:
    """A file's path, with and without its extension."""
    parts = _parts(file)
    return {parts, (*parts[:-1], PurePosixPath(*parts).stem)}


def _without_folders(parts: Parts) -> list[Parts]:
    """The path without its first folder, without its first two, and so on."""
    return [parts[start:] for start in range(1, len(parts))]
