"""`Client`: a few typed verbs over the client and the driver that the commands use."""

import difflib
import json
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from multiprocessing.pool import ThreadPool
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, overload

from pydantic import PydanticUserError, TypeAdapter
from tqdm import tqdm

from processing.errors import RequestError, StartupError, quoted

from ..batch import driver
from ..batch.continuation import finished
from ..client import base
from ..client.viewer import Viewer
from ..contract import reply
from ..contract.field_types import holds_json
from ..contract.request import Upload
from ..contract.settings import Settings, load_settings
from ..wire.scoring import ScoringRequest
from .files import File, as_upload, listed, name_of
from .replies import Data, Document, Extraction, Reply

_Given = TypeVar("_Given")
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")
_QUIET_SECONDS = 2  # before a progress bar appears


class Client:
    """A vision-language model, in this process or at an endpoint. Any thread may ask it.

    A file is a path, bytes, an open file or a PIL image. Each verb's keywords are the request's
    fields, such as `pages` or `max_new_tokens`. A local model loads when it is first needed.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        endpoint: str | None = None,
        parallel: int | None = None,
        progress: bool = True,
        **settings: Any,
    ) -> None:
        """`settings` replace the VLSCORE_* variables, as `key=` does VLSCORE_KEY.

        `parallel` is how many files or pages are asked at once. `progress` shows a slow start, a
        long document and `map` on standard error.
        """
        if endpoint is not None and (model or settings.get("adapter")):
            raise StartupError("An endpoint has its own model. Drop `model` and `adapter`.")
        if parallel is not None and parallel < 1:
            raise StartupError("`parallel` should be at least 1.")
        self._settings = _read_settings(settings | {"model": model and os.fspath(model)})
        self._client = _inner_client(self._settings, endpoint, parallel, progress)
        self._progress = progress
        self._in_map = threading.local()  # a thread of `map` has that run's `stop`
        self._open = ExitStack()
        self._open.push(self._client)
        self._close = weakref.finalize(self, self._open.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        url, model = self._client.url, self._settings.model
        return f"vlscore.Client({f'endpoint={url!r}' if url else f'model={model!r}'})"

    def close(self) -> None:
        """Free the model, or the connections."""
        self._close()

    def ask(
        self, files: File | Iterable[File] | None, prompt: str | None = None, **fields: Any
    ) -> Reply:
        """Ask about a file, a list of files, or None. The answer is in `result`."""
        return Reply.of(self._answer(files, fields | {"prompt": prompt}))

    @overload
    def extract(
        self, files: File | Iterable[File], schema: type[Data], **fields: Any
    ) -> Extraction[Data]: ...

    @overload
    def extract(
        self, files: File | Iterable[File], schema: str | Mapping[str, Any], **fields: Any
    ) -> Extraction[Any]: ...

    def extract(self, files: File | Iterable[File], schema: Any, **fields: Any) -> Extraction[Any]:
        """Fill `data` by a pydantic class, a JSON Schema, or a preset such as "invoice"."""
        adapter = None
        task: dict[str, Any]
        if isinstance(schema, str):
            task = {"schema" if holds_json(schema) else "preset": schema}
        elif isinstance(schema, Mapping):
            task = {"schema": dict(schema)}
        else:
            adapter, json_schema = _adapter_of(schema)
            task = {"schema": json_schema}
        return Extraction.validated(self._answer(files, fields | task), adapter)

    def classify(
        self,
        files: File | Iterable[File],
        labels: Iterable[str] | Mapping[str, str],
        **fields: Any,
    ) -> Reply:
        """Choose among labels, which may map to descriptions. See `result` and `probabilities`."""
        given = labels if isinstance(labels, str | Mapping) else list(labels)
        return Reply.of(self._answer(files, fields | {"labels": given}))

    def convert(self, file: File, **fields: Any) -> Document:
        """Turn a document of any length into Markdown."""
        return Document.of_file(self._answer(file, fields | {"convert": "markdown"}), name_of(file))

    def map(
        self,
        verb: Callable[Concatenate[_Given, _Arguments], _Result],
        files: Iterable[_Given],
        /,
        *arguments: _Arguments.args,
        **fields: _Arguments.kwargs,
    ) -> Iterator[tuple[_Given, _Result | RequestError]]:
        """Each file with `verb(file, ...)`, in their order, though several are asked at once.

        A file that fails comes with its RequestError, and the others go on.
        """
        if isinstance(files, str | bytes | os.PathLike):
            message = '`map` takes many files, such as `Path("scans").glob("*.pdf")`.'
            raise RequestError("invalid_request", message, "files")
        return self._map(lambda file: verb(file, *arguments, **fields), list(files))

    def _map(
        self, verb: Callable[[_Given], _Result], files: list[_Given]
    ) -> Iterator[tuple[_Given, _Result | RequestError]]:
        def attempt(file: _Given) -> _Result | RequestError:
            self._in_map.stop = stop
            try:
                return verb(file)
            except RequestError as error:
                return error.with_traceback(None)  # which would keep the file's bytes
            finally:
                with counting:
                    bar.update()

        counting = threading.Lock()
        # Unlike an executor's, these threads do not hold up Ctrl-C while they wait for a reply.
        with (
            self._bar(len(files), "file") as bar,
            ThreadPool(self._client.width) as pool,
            _set_at_exit() as stop,
        ):
            yield from zip(files, pool.imap(attempt, files), strict=True)

    def _answer(self, files: File | Iterable[File] | None, fields: dict[str, Any]) -> reply.Reply:
        if not self._close.alive:
            raise StartupError("The client is closed.")
        request = ScoringRequest.read(_as_json(fields), self._settings)
        if request.uploads(self._settings):
            raise RequestError("invalid_request", "Give the files as the first argument.", "file")
        uploads = [as_upload(file, self._settings) for file in listed(files)]
        request.internal(uploads, self._settings)  # refuse a bad request before a model is loaded
        with _set_at_exit() as own_stop:
            stop = getattr(self._in_map, "stop", own_stop)
            if driver.is_by_page(request):
                return self._by_page(request, uploads, stop)
            return finished(request, partial(self._client.answer, uploads=uploads, stop=stop))

    def _by_page(
        self, request: ScoringRequest, uploads: list[Upload], stop: threading.Event
    ) -> reply.Reply:
        if len(uploads) > 1:
            message = "Pages are read from one file at a time. Give several to `Client.map`."
            raise RequestError("invalid_request", message, "files")
        run = driver.Driver(self._client, request, stop=stop)
        document = driver.Document.of_upload(uploads[0])
        run.prepare(document, self._viewer)
        with self._bar(len(document.numbers), "page") as bar, closing(run.run([document])) as pages:
            for _ in pages:
                bar.update()
        whole = run.collect(document)
        if error := whole.error or (all(p.error for p in whole.pages) and whole.pages[0].error):
            raise RequestError(error.code, error.message, error.param, error.estimated_ms)  # type: ignore[arg-type]
        return whole

    @cached_property
    def _viewer(self) -> Viewer:
        return self._open.enter_context(Viewer(self._settings))

    def _bar(self, total: int, unit: str) -> Any:
        is_shown = self._progress and not hasattr(self._in_map, "stop")
        return tqdm(total=total, unit=unit, delay=_QUIET_SECONDS, disable=not is_shown)


def _read_settings(given: dict[str, Any]) -> Settings:
    for name in given.keys() - Settings.model_fields.keys():
        known = [*Settings.model_fields, "endpoint", "parallel", "progress"]
        nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
        raise StartupError(f"{quoted(name)} is not a setting. Did you mean {nearest!r}?")
    return load_settings(**{name: _as_setting(value) for name, value in given.items()})


def _as_setting(value: Any) -> Any:
    """A value in the form that its environment variable has, where settings take no other."""
    if isinstance(value, Mapping):
        return json.dumps(dict(value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _inner_client(
    settings: Settings, endpoint: str | None, parallel: int | None, progress: bool
) -> base.Client:
    if endpoint is not None:
        from ..client.remote import Remote

        return Remote(settings, endpoint, parallel)
    from ..client.local import Local

    return Local(settings, parallel, quiet=not progress)


def _adapter_of(kind: Any) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    """What validates a class's instances, and the class's JSON Schema."""
    message = "`schema` should be a pydantic class, a JSON Schema or a preset's name."
    if not callable(kind):
        raise RequestError("invalid_schema", message, "schema")
    try:
        adapter = TypeAdapter[Any](kind)
        return adapter, adapter.json_schema()
    except PydanticUserError as error:
        raise RequestError("invalid_schema", message, "schema") from error


def _as_json(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields as an endpoint would get them, so that a tuple or a `range` is a list here too."""
    plain = {}
    for name, value in fields.items():
        try:
            plain[name] = json.loads(json.dumps(value, default=_as_collection))
        except (TypeError, ValueError, RecursionError):
            raise RequestError("invalid_request", f"`{name}` is not JSON data.", name) from None
    return plain


def _as_collection(value: Any) -> Any:
    if isinstance(value, bytes):
        raise TypeError
    return dict(value) if isinstance(value, Mapping) else list(value)


@contextmanager
def _set_at_exit() -> Iterator[threading.Event]:
    """An event that tells other threads when the block has ended, as by Ctrl-C."""
    ended = threading.Event()
    try:
        yield ended
    finally:
        ended.set()
