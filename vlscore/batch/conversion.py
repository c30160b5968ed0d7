"""A run of `vlscore convert`: documents to text files in one folder, which it locks."""

import os
from collections import Counter, defaultdict
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path

from ..client.base import Client
from ..client.viewer import Viewer
from ..contract.reply import Reply
from ..wire.scoring import ScoringRequest
from .driver import Document, Driver, is_finished
from .files import File
from .outputs import STATE, Outputs, Written, short_digest
from .request import request_id
from .saved_pages import SavedPages


def output_names(sources: dict[Path, Path], suffix: str) -> dict[Path, Path]:
    """For each file, given with its name: that name with `suffix`, or more of it to be distinct."""
    root = os.path.commonpath([source.absolute().parent for source in sources])
    names = {source: name.with_suffix("") for source, name in sources.items()}
    fuller = {source: Path(os.path.relpath(source, root)) for source in sources}
    for longer in sources, fuller, fuller:  # a longer name may clash with another's short one
        uses = Counter(_key(name) for name in names.values())
        names |= {s: longer[s] for s, name in names.items() if uses[_key(name)] > 1}
    uses = Counter[str]()
    for source, name in names.items():  # what is left differs only in letter case
        uses[key := _key(name)] += 1
        names[source] = Path(f"{name}-{uses[key]}{suffix}" if uses[key] > 1 else f"{name}{suffix}")
    return names


def _key(name: Path) -> str:
    return str(name).casefold()  # as some disks compare names


def _saved_pages(request: ScoringRequest, client: Client, folder: Path) -> SavedPages:
    """A text layer's pages are the same with any local model, which they need not even find."""
    identity = partial(request_id, request, but={"pages"})
    text_layer_id = identity(["text_layer"]) if request.text_layer and not client.url else None
    return SavedPages(folder, lambda: identity(client.origin()), text_layer_id)


@dataclass
class Target:
    """A source, the document that it holds, and the name of the text file that it gets."""

    source: Path
    document: Document
    name: Path
    usual_name: Path  # which differs if that one was taken


class Conversion(AbstractContextManager["Conversion"]):
    """An output folder, with its saved pages and its record of written files."""

    def __init__(
        self, request: ScoringRequest, client: Client, out: Path, names: dict[Path, Path]
    ) -> None:
        """`names` are those that `output_names` gives."""
        self.out, self._settings, self._names = out, client.settings, names
        self._outputs = Outputs(out, "written.jsonl")
        self._saved = _saved_pages(request, client, out / STATE)
        self._viewer = Viewer(client.settings)
        self.driver = Driver(client, request, self._saved)
        self._documents: dict[str, Document] = {}  # equal content is converted once
        self._taken = {_key(name): source for source, name in names.items()}
        self._earlier_names = defaultdict(list)
        for name, source_id in self._outputs.sources.items():
            self._earlier_names[source_id].append(name)

    def __exit__(self, *_: object) -> None:
        self._viewer.__exit__()
        self._saved.close()
        self._outputs.__exit__()

    def open(self, source: Path, file: File, model: str | None = None) -> Target:
        """Find a source's pages and its name. With `model`, other models' pages are discarded."""
        self._adopt_first_format(file, self._names[source])
        if model and any(page.model != model for page in self._saved.read(file.sha256).values()):
            self._saved.forget(file.sha256)
        if (document := self._documents.get(file.sha256)) is None:
            document = Document.of_file(file, self._settings, source.name)
            self.driver.prepare(document, self._viewer)
            self._documents[file.sha256] = document
        return Target(source, document, self._name_for(source, document), self._names[source])

    def may_write(self, name: Path) -> bool:
        """Whether the name is free, or its file is one that we wrote and nobody edited."""
        return not (self.out / name).exists() or self._outputs.made_from(name) is not None

    def write(self, target: Target, reply: Reply, text: str) -> Path | None:
        """Write a document's file. The result is where an earlier version's was kept, if it was."""
        content = text.encode(errors="replace")
        inputs = _inputs(target.document, [page.page for page in reply.pages if is_finished(page)])
        written = Written(inputs, self._source_id(target.source))
        # With this ending, whatever reads every .md of the folder does not take it for current.
        return self._outputs.write(target.name, content, written, f"{target.name.name}.kept-{{}}")

    def _source_id(self, source: Path) -> str:
        return os.path.relpath(source.parent.resolve() / source.name, self.out.resolve())

    def _name_for(self, source: Path, document: Document) -> Path:
        """The name that it had, or the usual one, or that with a number: the first that is free."""
        usual, source_id = self._names[source], self._source_id(source)
        earlier = (
            name
            for name in self._earlier_names[source_id]
            if (name.parent, name.suffix) == (usual.parent, usual.suffix)
        )
        numbered = (usual.with_stem(f"{usual.stem}-{number}") for number in count(2))
        return next(
            name
            for name in chain(earlier, [usual], numbered)
            if self._is_free(name, source_id, document)
            and self._taken.setdefault(_key(name), source) == source
        )

    def _is_free(self, name: Path, source_id: str, document: Document) -> bool:
        """Whether writing there would lose no other document, and no pages of this one."""
        if not (self.out / name).exists():
            return True
        old = self._outputs.made_from(name)
        inputs = (old and old.inputs) or frozenset()
        if any(each.startswith(document.sha256[:16]) for each in inputs):
            return inputs <= _inputs(document, document.numbers)
        return self._outputs.sources.get(name) in (None, source_id)

    def _adopt_first_format(self, file: File, name: Path) -> None:
        """Rename a journal from release 25cdc8b, which named it for its output file too."""
        if not self._saved.has_journals:
            return
        name = name.with_suffix(".md") if name.suffix == ".jsonl" else name  # it had no chunks
        parts = file.sha256[:32].encode(), self._saved.request_id().encode(), os.fsencode(name)
        old = self._saved.folder / f"{short_digest(bytes(1).join(parts))}.jsonl"
        if old.exists() and not (new := self._saved.path(file.sha256)).exists():
            old.rename(new)


def _inputs(document: Document, numbers: list[int]) -> frozenset[str]:
    return frozenset(f"{document.sha256[:16]}:{number}" for number in numbers)
