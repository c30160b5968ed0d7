"""Documents to text files. Each finished page goes into a journal, so a kill loses none."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from processing.errors import RequestError, StartupError
from processing.pages import Pages

from ..client.base import Client
from ..client.documents import portions, whole
from ..client.replies import Reply
from ..client.viewer import Viewer
from ..contract.request import Upload
from ..wire.scoring import ScoringRequest
from ..wire.scoring_reply import joined
from .results import Results, Row, read_results, stamped
from .runner import BatchRequest, read_upload

JOURNALS = ".vlscore"


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


def output_names(sources: dict[Path, Path], suffix: str) -> dict[Path, Path]:
    """For each file, given with its name: that name with `suffix`, or more of it to be distinct."""
    root = os.path.commonpath([source.absolute().parent for source in sources])
    names = {source: name.with_suffix("") for source, name in sources.items()}
    fuller = {source: Path(os.path.relpath(source, root)) for source in sources}
    for longer in sources, fuller, fuller:  # a longer name may clash with another's short one
        uses = Counter(str(name).casefold() for name in names.values())
        names |= {s: longer[s] for s, name in names.items() if uses[str(name).casefold()] > 1}
    uses = Counter[str]()
    for source, name in names.items():  # what is left differs only in letter case
        uses[key := str(name).casefold()] += 1
        names[source] = Path(f"{name}-{uses[key]}{suffix}" if uses[key] > 1 else f"{name}{suffix}")
    return names


class Document:
    """Its pages are in memory only from when the first arrives until the file is written."""

    def __init__(self, source: Path, target: Path, conversion: "Conversion") -> None:
        self.source, self.target, self._conversion = source, target, conversion
        upload = self._read()
        if upload.is_video:
            raise RequestError("unsupported", "A clip has no pages to convert.")
        self.size, self._content = len(upload.data), _digest(upload.data)
        self.numbers = conversion.viewer.page_numbers([upload], conversion.pages)[0]
        name = _digest(self._content.encode(), conversion.identity.encode(), os.fsencode(target))
        self._path = conversion.out / JOURNALS / f"{name}.jsonl"
        with self._open_journal() as journal:
            self.missing = [number for number in self.numbers if str(number) not in journal.done]
        self._unfinished: dict[int, Row] = {}
        self._journal: Results | None = None

    def _read(self) -> Upload:
        upload = read_upload(self.source, self._conversion.client.settings)
        return upload._replace(param=self.source.name)

    def _open_journal(self) -> Results:
        return Results(self._path, self._conversion.identity, bool(self._conversion.client.url))

    @cached_property
    def upload(self) -> Upload:
        if _digest((upload := self._read()).data) != self._content:
            raise RequestError("invalid_request", "The file changed. Run the command again.")
        return upload

    def add(self, page: Reply) -> None:
        """A page that failed or ran out of time is not journalled, so the next run tries again."""
        number = page["page"]
        if number not in self.missing:
            raise StartupError(f"The endpoint sent page {number} of {self.source} unasked.")
        kept = page.keys() & {
            "page",
            "result",
            "error",
            "from",
            "finish_reason",
            "warnings",
            "model",
        }
        row = stamped(str(number), self._conversion.identity, {key: page[key] for key in kept})
        if "error" in row or row["finish_reason"] == "deadline":
            self._unfinished[number] = row
        else:
            self._journal = self._journal or self._open_journal()
            self._journal.add(row)
        self.missing.remove(number)

    def finish(self) -> list[Row]:
        """Each page's row, in order."""
        if self._journal:
            self._journal.close()
        vars(self).pop("upload", None)
        rows = {row["page"]: row for row in read_results(self._path)} | self._unfinished
        return [rows[number] for number in self.numbers]


class Conversion(AbstractContextManager["Conversion"]):
    """One request's run into one folder, which it locks."""

    def __init__(self, request: BatchRequest, client: Client, out: Path) -> None:
        self.client, self.out, self.pages = client, out, request.fields.pages
        self._request = request.fields
        self.identity = request.identity(client.origin(), but={"pages"})
        self._written = Results(out / JOURNALS / "written.jsonl", "convert")
        self.viewer = Viewer(client.settings)

    def __exit__(self, *_: object) -> None:
        self.viewer.__exit__()
        self._written.close()

    def may_write(self, target: Path) -> bool:
        """Not over a file that we did not write, or that was edited since."""
        path = self.out / target
        return not path.exists() or _digest(path.read_bytes()) in self._written.done

    def write(self, target: Path, pages: list[Row]) -> None:
        text = joined(pages, self._request.convert or "") + "\n"
        path, content = self.out / target, text.encode(errors="replace")
        if (digest := _digest(content)) not in self._written.done:
            self._written.add(stamped(digest, "convert", {}))
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            (beside := self.out / JOURNALS / "new").write_bytes(content)
            beside.replace(path)

    def pages_of(self, documents: list[Document]) -> Iterator[tuple[Document, Reply]]:
        """Each missing page, as it ends."""
        jobs = [
            (document, portion)
            for document in documents
            for portion in portions(self.client, self._request, document.missing, document.size)
        ]
        for answered in self.client.in_flight(self._answer, jobs):
            yield from answered

    def _answer(self, job: tuple[Document, ScoringRequest]) -> list[tuple[Document, Reply]]:
        document, portion = job
        try:
            reply = whole(self.client, portion, document.upload)
        except RequestError as error:
            numbers = Pages.parse(portion.pages).ranges
            return [(document, {"page": number} | error.as_json()) for number, _ in numbers]
        return [(document, page) for page in reply["pages"]]
