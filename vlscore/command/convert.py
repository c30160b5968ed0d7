"""`vlscore convert`."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from processing.errors import RequestError, StartupError
from processing.files import kind_of
from processing.pages import Pages

from ..batch.conversion import Conversion, Document, output_names
from ..batch.runner import BatchRequest
from ..client.base import Client
from ..client.replies import remarks
from .batch import files_in
from .progress import progress

_SUFFIXES = {"markdown": ".md", "text": ".txt"}
_SIGNATURE_BYTES = 4096
_DOCUMENTS = (".pdf", ".png", ".jpg", ".jpeg", ".tif", ".tiff")  # one so named is never passed over


def run(
    sources: list[Path], request_file: Path | None, out: Path, flags: dict[str, Any], client: Client
) -> bool:
    """Whether every page of every document was converted."""
    request = BatchRequest(request_file, client.settings, **flags)
    suffix = _SUFFIXES[flags["convert"]]
    targets = output_names(_documents(sources, request_file, suffix), suffix)
    with Conversion(request, client, out) as conversion:
        documents = [*filter(None, (_open(conversion, *paths) for paths in targets.items()))]
        waiting = [document for document in documents if document.missing]
        complete = sum(_finish(conversion, d) for d in documents if not d.missing)
        if waiting:
            total = sum(len(document.numbers) for document in documents)
            done = total - sum(len(document.missing) for document in waiting)
            with client, progress("Pages", done, total) as advance:
                for document, page in conversion.pages_of(waiting):
                    document.add(page)
                    advance(f"{document.source.name!r} page {page['page']}")
                    complete += not document.missing and _finish(conversion, document)
    print(f"{complete} of {len(targets)} documents are complete in {out}.")
    return complete == len(targets)


def _say(kind: str, file: Path, message: str) -> None:
    print(f"{kind}: {str(file)!r}: {message}", file=sys.stderr)


def _documents(sources: list[Path], request_file: Path | None, suffix: str) -> dict[Path, Path]:
    """Each once, with its name from the folder that was given."""
    found: dict[Path, tuple[Path, Path]] = {}
    for source in sources:
        for name, path in (
            files_in(source, request_file) if source.is_dir() else {source.name: source}
        ).items():
            if path == source or _is_document(path):
                found.setdefault(path.parent.resolve() / path.name, (path, Path(name)))
            elif path.suffix != suffix:
                _say("warning", path, "It is neither a PDF nor a picture, and was passed over.")
    if not found:
        raise StartupError(f"There is no PDF or picture in {', '.join(map(str, sources))}.")
    return dict(found.values())


def _is_document(path: Path) -> bool:
    if path.suffix.lower() in _DOCUMENTS:
        return True
    try:
        with path.open("rb") as file:
            return kind_of(file.read(_SIGNATURE_BYTES)) == "image"
    except OSError:
        return True  # so that it gets its error


def _open(conversion: Conversion, source: Path, target: Path) -> Document | None:
    try:
        document = Document(source, target, conversion)
    except RequestError as error:
        _say("error", source, error.message)
        return None
    if document.missing and not conversion.may_write(target):
        cure = "Move it away, or give another --out."
        _say("error", conversion.out / target, f"It was edited, or is not this command's. {cure}")
        return None
    return document


def _finish(conversion: Conversion, document: Document) -> bool:
    """Write its file and say what is amiss. Whether it is complete."""
    rows, pages_by_remark = document.finish(), defaultdict(list)
    for row in rows:
        for remark in remarks(row):
            pages_by_remark["error" if "error" in row else "warning", remark].append(row["page"])
    for (kind, remark), pages in pages_by_remark.items():
        numbers = Pages.spelling([(0, page) for page in pages], name_files=False)
        where = f"page{'s' * (len(pages) > 1)} {numbers}: "
        _say(kind, document.source, remark if remark.startswith("Page ") else where + remark)
    if not conversion.may_write(document.target):
        _say("warning", conversion.out / document.target, "It was edited, and is left as it is.")
    elif not all("error" in row for row in rows):
        conversion.write(document.target, rows)
    return not any("error" in row or row["finish_reason"] == "deadline" for row in rows)
