"""The files that commands write, none of which may replace a file that would then be lost."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from .atomic import replacing
from .journal import Journal, entry

STATE = ".vlscore"  # the hidden folder, beside a command's outputs, that holds its journals


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class Written(NamedTuple):
    """What an output was made from."""

    inputs: frozenset[str] | None  # None where the release that wrote it kept no record
    source: str | None = None  # the path of a converted document


class Outputs(AbstractContextManager["Outputs"]):
    """A folder that a command writes into, with a journal of what it has written there."""

    def __init__(self, folder: Path, journal: str, wait: bool = False) -> None:
        self.folder, self._journal = folder, Journal(folder / STATE / journal, wait)
        self.sources: dict[Path, str | None] = {}  # by name, of the latest file written there
        self._written: dict[tuple[Path | None, str], Written] = {}  # by name and digest
        for each in self._journal.stored:
            if "name" in each:
                written = Written(frozenset(each["inputs"]), each["source"])
                self._note(Path(each["name"]), each["file"], written)
            else:
                self._written[None, each["file"]] = Written(None)

    def __exit__(self, *_: object) -> None:
        self._journal.__exit__()

    def made_from(self, name: Path) -> Written | None:
        """The record of the file that has this name. None if it is not ours, or was edited."""
        digest = short_digest((self.folder / name).read_bytes())
        return self._written.get((name, digest)) or self._written.get((None, digest))

    def write(self, name: Path, content: bytes, written: Written, spare: str) -> Path | None:
        """Write a file. If that would lose the old one, keep it, and return where it now is.

        `spare` is the kept file's name, with a `{}` for a number.
        """
        path, kept = self.folder / name, None
        is_same = path.exists() and path.read_bytes() == content
        if path.exists() and not is_same and not self._is_covered(name, written):
            start, _, end = spare.rpartition("{}")
            names = (path.with_name(f"{start}{number}{end}") for number in count(1))
            kept = next(each for each in names if not os.path.lexists(each))
        if self._written.get((name, digest := short_digest(content))) != written:
            inputs = sorted(written.inputs or ())
            fields = {"name": name.as_posix(), "source": written.source, "inputs": inputs}
            self._journal.append(entry(digest, "output", fields))
            self._note(name, digest, written)
        if not is_same:
            with replacing(path, content):
                if kept:
                    path.resolve().rename(kept)
        return kept

    def _is_covered(self, name: Path, new: Written) -> bool:
        old = self.made_from(name)
        return bool(old and old.inputs is not None and old.inputs <= (new.inputs or set()))

    def _note(self, name: Path, digest: str, written: Written) -> None:
        self._written[name, digest], self.sources[name] = written, written.source


def save(path: Path, content: bytes, inputs: Iterable[str]) -> Path | None:
    """Write one output, made from `inputs`. The result is where the old file was kept, if it was.

    The old file is kept unless we wrote it, nobody edited it, and its inputs are all among these.
    """
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_bytes(content)
        return None
    path = path.resolve() if path.is_symlink() else path
    written = Written(frozenset(short_digest(os.fsencode(each))[:16] for each in inputs))
    with Outputs(path.parent, "exported.jsonl", wait=True) as outputs:
        spare = f"{path.stem}.kept-{{}}{path.suffix}"
        return outputs.write(Path(path.name), content, written, spare)
