"""`vlscore convert`."""

import sys
from collections import defaultdict
from contextlib import ExitStack
from mimetypes import guess_type
from pathlib import Path
from typing import Any, NamedTuple

from processing.errors import RequestError, StartupError
from processing.pages import Pages

from ..batch.conversion import Conversion, Target, output_names
from ..batch.driver import Document, ModelChanged, is_finished
from ..batch.files import File, survey
from ..batch.output_format import OutputFormat
from ..batch.request import read_request
from ..client.base import Client
from ..contract.reply import Reply
from ..contract.review import remarks
from ..contract.settings import Settings
from ..wire.scoring import ScoringRequest
from .batch import files_in
from .progress import progress

_DOCUMENTS = (".pdf", ".png", ".jpg", ".jpeg", ".tif", ".tiff")  # one so named is never passed over


class _Source(NamedTuple):
    name: Path  # from the folder that was given
    file: File | RequestError


def run(
    sources: list[Path],
    request_file: Path | None,
    out: Path,
    flags: dict[str, Any],
    client: Client,
    output: OutputFormat,
) -> bool:
    """Convert the documents. The result is whether every page of each was converted."""
    request = read_request(request_file, client.settings, convert=output.form, **flags)
    documents = _documents(sources, request_file, output.suffix, client.settings)
    with ExitStack() as stack:
        stack.push(client)  # not entered, so that it loads its model only if a page needs that
        try:
            complete = _convert(request, client, out, documents, output)
        except ModelChanged as change:
            _say("warning", out, f"{change.cause} The older pages are converted again.")
            complete = _convert(request, client, out, documents, output, change.now)
    print(f"{complete} of {len(documents)} documents are complete in {out}.")
    return complete == len(documents)


def _convert(
    request: ScoringRequest,
    client: Client,
    out: Path,
    documents: dict[Path, _Source],
    output: OutputFormat,
    model: str | None = None,
) -> int:
    """Convert what is missing, and count the complete documents."""
    usual = {source: each.name for source, each in documents.items()}
    with Conversion(request, client, out, output_names(usual, output.suffix)) as conversion:
        targets = defaultdict[Document, list[Target]](list)
        for source, (_, file) in documents.items():
            if target := _open(conversion, source, file, model):
                targets[target.document].append(target)

        def finish(document: Document) -> int:
            reply, complete = conversion.driver.collect(document), 0
            for target in targets[document]:
                text = output.text(reply, target.source.as_posix())
                complete += _finish(conversion, target, reply, text, len(documents) > 1)
            return complete

        complete = sum(finish(document) for document in targets if document.is_done)
        if missing := sum(len(document.missing) for document in targets):
            total = sum(len(document.numbers) for document in targets)
            with progress("Pages", total - missing, total) as advance:
                for document, page in conversion.driver.run(targets):
                    advance(f"{targets[document][0].source.name!r} page {page and page.page}")
                    complete += finish(document) if document.is_done else 0
    return complete


def _say(kind: str, file: Path, message: str) -> None:
    print(f"{kind}: {str(file)!r}: {message}", file=sys.stderr)


def _documents(
    sources: list[Path], request_file: Path | None, suffix: str, settings: Settings
) -> dict[Path, _Source]:
    """Each document once, by its path. That of a file in a container leads through it."""
    found: dict[Path, tuple[Path, _Source]] = {}
    for source in sources:
        folder = source if source.is_dir() else source.parent
        paths = files_in(source, request_file) if source.is_dir() else {source.name: source}
        for name, file in survey(paths, settings).items():
            if (path := folder / name) == source or not (
                kind := _other_than_a_document(name, file)
            ):
                found.setdefault(
                    path.parent.resolve() / path.name, (path, _Source(Path(name), file))
                )
            elif suffix not in path.suffixes:  # our own output may lie among the documents
                _say("warning", path, f"It is {kind}, and was passed over.")
    if not found:
        raise StartupError(f"There is no PDF or picture in {', '.join(map(str, sources))}.")
    return dict(found.values())


def _other_than_a_document(name: str, file: File | RequestError) -> str | None:
    """What the file is, if it is to be passed over. One that cannot be read gets its error."""
    if Path(name).suffix.lower() in _DOCUMENTS:
        return None
    if isinstance(file, RequestError):
        is_a_clip = file.code == "too_large" and (guess_type(name)[0] or "").startswith("video")
        return "a clip" if is_a_clip else None
    return file.other_kind


def _open(
    conversion: Conversion, source: Path, file: File | RequestError, model: str | None
) -> Target | None:
    """A source's target, or None, with a message, if it cannot be converted."""
    try:
        if isinstance(file, RequestError):
            raise file
        target = conversion.open(source, file, model)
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


def _finish(
    conversion: Conversion, target: Target, reply: Reply, text: str, is_one_of_many: bool
) -> bool:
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
            kept := conversion.write(target, reply, text)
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
    """Print each warning and error once, with the pages that it concerns."""
    pages_by_remark = defaultdict(list)
    for page in reply.pages:
        for remark in remarks(page):
            pages_by_remark["error" if page.error else "warning", remark].append((0, page.page))
    for (kind, remark), pages in pages_by_remark.items():
        numbers = Pages.spelling(pages, name_files=False)
        _say(kind, source, f"page{'s' * (len(pages) > 1)} {numbers}: {remark}")
