"""`vlscore convert`."""

import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from processing.errors import RequestError, StartupError
from processing.files import kind_of
from processing.pages import Pages

from ..batch.conversion import Conversion, Target, output_names
from ..batch.driver import Document, ModelChanged, is_finished
from ..batch.request import read_request
from ..client.base import Client
from ..contract.reply import Reply
from ..contract.review import remarks
from ..wire.scoring import ScoringRequest
from .batch import files_in
from .progress import progress

_SUFFIXES = {"markdown": ".md", "text": ".txt"}
_SIGNATURE_BYTES = 4096
_DOCUMENTS = (".pdf", ".png", ".jpg", ".jpeg", ".tif", ".tiff")  # one so named is never passed over


def run(
    sources: list[Path], request_file: Path | None, out: Path, flags: dict[str, Any], client: Client
) -> bool:
    """Whether every page of every document was converted."""
    request = read_request(request_file, client.settings, **flags)
    suffix = _SUFFIXES[flags["convert"]]
    names = output_names(_documents(sources, request_file, suffix), suffix)
    with ExitStack() as entered:
        enter_client = cache(lambda: entered.enter_context(client))
        try:
            complete = _convert(request, client, out, names, enter_client)
        except ModelChanged as change:
            _say("warning", out, f"{change.cause} The older pages are converted again.")
            complete = _convert(request, client, out, names, enter_client, change.now)
    print(f"{complete} of {len(names)} documents are complete in {out}.")
    return complete == len(names)


def _convert(
    request: ScoringRequest,
    client: Client,
    out: Path,
    names: dict[Path, Path],
    enter_client: Callable[[], object],
    model: str | None = None,
) -> int:
    """How many documents are complete. The model is loaded only if a page needs it."""
    with Conversion(request, client, out, names) as conversion:
        targets = defaultdict[Document, list[Target]](list)
        for source in names:
            if target := _open(conversion, source, model):
                targets[target.document].append(target)

        def finish(document: Document) -> int:
            reply = conversion.driver.collect(document)
            return sum(_finish(conversion, t, reply, len(names) > 1) for t in targets[document])

        complete = sum(finish(document) for document in targets if document.is_done)
        if missing := sum(len(document.missing) for document in targets):
            total = sum(len(document.numbers) for document in targets)
            enter_client()
            with progress("Pages", total - missing, total) as advance:
                for document, page in conversion.driver.run(targets):
                    advance(f"{targets[document][0].source.name!r} page {page and page.page}")
                    complete += finish(document) if document.is_done else 0
    return complete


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


def _open(conversion: Conversion, source: Path, model: str | None) -> Target | None:
    """None, once the cause has been printed, for a source that cannot be converted."""
    try:
        target = conversion.open(source, model)
        if target.document.missing and not conversion.may_write(target.name):
            cause = "It was edited, or is not this command's. Move it away, or give another --out."
            _say("error", conversion.out / target.name, cause)
            return None
    except (RequestError, OSError) as error:
        _say("error", source, _cause(error))
        return None
    if target.name != target.usual_name and not (conversion.out / target.name).exists():
        message = f"{target.usual_name} holds another document or other pages, so this one goes to"
        _say("warning", source, f"{message} {target.name}.")
    return target


def _finish(conversion: Conversion, target: Target, reply: Reply, is_one_of_many: bool) -> bool:
    """Write a document's file and say what is amiss. The result is whether it is complete."""
    if error := reply.error:
        is_too_short = is_one_of_many and error.param == "pages" and not target.document.numbers
        _say("warning" if is_too_short else "error", target.source, error.message)
        return is_too_short
    _say_remarks(target.source, reply)
    path = conversion.out / target.name
    try:
        if not conversion.may_write(target.name):
            _say("warning", path, "It was edited, and is left as it is.")
        elif any(not page.error for page in reply.pages) and (
            kept := conversion.write(target, reply)
        ):
            _say("warning", path, f"Its earlier text is kept as {kept.name}.")
    except OSError as failure:
        _say("error", target.source, _cause(failure))
        return False
    return all(map(is_finished, reply.pages))


def _cause(error: RequestError | OSError) -> str:
    if isinstance(error, RequestError):
        return error.message
    return f"Its file could not be written: {error.strerror}."


def _say_remarks(source: Path, reply: Reply) -> None:
    """Each once, with the pages that it concerns."""
    pages_by_remark = defaultdict(list)
    for page in reply.pages:
        for remark in remarks(page):
            pages_by_remark["error" if page.error else "warning", remark].append((0, page.page))
    for (kind, remark), pages in pages_by_remark.items():
        numbers = Pages.spelling(pages, name_files=False)
        _say(kind, source, f"page{'s' * (len(pages) > 1)} {numbers}: {remark}")
