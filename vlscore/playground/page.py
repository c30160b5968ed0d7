"""The playground's page: its controls, and what each does."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from processing.errors import RequestError

from ..batch.files import read_upload
from ..client.base import Client
from ..client.viewer import Viewer, boxes_in
from ..contract.reply import Reply
from ..contract.request import Upload
from . import views
from .run import Run
from .snippets import as_curl, as_python

_TICK_SECONDS = 0.25
_PAGE_SIDE = 1400
_OWN_SCHEMA = "my own schema"
_SCHEMA = '{"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}'
_START = "Drop a file, choose a job, and press Run."
Changes = dict[Any, Any]  # by component


@dataclass
class Visit:
    """What the server holds for one browser tab. It is all in memory."""

    upload: Upload | None = None
    page_count: int = 0
    run: Run | None = None

    def stop(self) -> None:
        if self.run:
            self.run.stop.set()


class Playground:
    """The controls and their handlers, which every browser tab shares."""

    def __init__(self, client: Client, viewer: Viewer, uploads: Path) -> None:
        """Gradio saves each upload under `uploads`."""
        self._client, self._viewer, self._uploads = client, viewer, uploads.resolve()
        with gr.Blocks(analytics_enabled=False, title="vlscore", fill_width=True) as self.blocks:
            self._visit = gr.State(Visit())
            with gr.Row():
                with gr.Column(scale=3, min_width=400):
                    self._lay_out_request()
                    self._lay_out_code()
                with gr.Column(scale=4):
                    self._lay_out_answer()
                with gr.Column(scale=5):
                    self._number = gr.Number(1, label="Page", precision=0, visible=False)
                    self._sheet = gr.HTML(elem_id="sheet")
            self._connect()

    def _lay_out_request(self) -> None:
        gr.Markdown("## vlscore")
        self._file = gr.File(label="A picture, a PDF or a clip", height=130)
        self._jobs: dict[gr.Button, dict[str, Any]] = {}  # each one's controls, by request field

        def job(**controls: Any) -> None:
            self._jobs[gr.Button("Run", variant="primary", interactive=False)] = controls

        with gr.Tab("Ask"):
            job(prompt=gr.Textbox(label="Question", placeholder="Describe this image.", lines=2))
        with gr.Tab("Extract"):
            preset = gr.Radio(["invoice", "receipt", _OWN_SCHEMA], value="invoice", label="Fields")
            schema = gr.Textbox(_SCHEMA, label="JSON Schema", lines=4, visible=False)
            preset.change(lambda name: gr.update(visible=name == _OWN_SCHEMA), preset, schema)
            locale = gr.Textbox(label="Dates and numbers as in", placeholder="en-GB, de-DE, ...")
            job(preset=preset, schema=schema, locale=locale)
        with gr.Tab("Classify"):
            labels = gr.Textbox("invoice, receipt, letter, photo", label="Labels, between commas")
            job(labels=labels, multi_label=gr.Checkbox(label="Several may fit"))
        with gr.Tab("Locate"):
            job(locate=gr.Textbox(label="What to find", placeholder="signatures"))
        with gr.Tab("Convert"):
            job(
                convert=gr.Radio(["markdown", "text"], value="markdown", label="To"),
                text_layer=gr.Checkbox(label="Use the PDF's own text where it is sound (faster)"),
            )
        self._stop = gr.Button("Stop", visible=False)
        with gr.Group():
            self._common = {
                "pages": gr.Textbox(label="Pages", placeholder="all, or such as 1-3,5"),
                "each_page": gr.Checkbox(label="Each page on its own (for long documents)"),
            }

    def _lay_out_answer(self) -> None:
        self._status = gr.HTML(views.status(_START), elem_id="status")
        self._answer = gr.Textbox(
            label="Answer",
            elem_id="answer",
            lines=4,
            max_lines=14,
            interactive=False,
            buttons=["copy"],
        )
        self._downloads = gr.HTML(elem_id="downloads")
        self._details = gr.HTML(elem_id="details")

    def _lay_out_code(self) -> None:
        with gr.Accordion("The same request as code", open=False):
            code = partial(gr.Code, interactive=False, show_line_numbers=False, wrap_lines=True)
            self._curl = code(language="shell", label="curl", elem_id="curl")
            self._python = code(language="python", label="Python", elem_id="python")

    def _connect(self) -> None:
        self._results = [self._answer, self._details, self._downloads, self._curl, self._python]
        shown = [*self._results, self._status, self._sheet, self._number, self._stop, *self._jobs]
        quietly: dict[str, Any] = {"show_progress": "hidden", "concurrency_limit": None}
        # Unprocessed, or Gradio would leave a file of its own beside each upload.
        self._file.upload(self._take, [self._visit, self._file], shown, preprocess=False, **quietly)
        self._file.clear(self._forget, self._visit, shown, **quietly)
        self._number.input(self._turn, [self._visit, self._number], self._sheet, **quietly)
        self._stop.click(Visit.stop, self._visit, **quietly)
        for button, own in self._jobs.items():
            controls = own | self._common
            inputs = [self._visit, *controls.values()]
            button.click(partial(self._run, list(controls)), inputs, shown, **quietly)

    def _forget(self, visit: Visit) -> Changes:
        visit.stop()
        visit.upload = visit.run = None
        return (
            dict.fromkeys([*self._results, self._sheet], "")
            | self._buttons(can_run=False)
            | {self._status: views.status(_START), self._number: gr.update(visible=False)}
        )

    def _take(self, visit: Visit, file: dict[str, Any]) -> Changes:
        """Move an upload from the disk into memory."""
        changes, path = self._forget(visit), Path(file["path"]).resolve()
        try:
            if not path.is_relative_to(self._uploads):  # the browser says where it lies
                raise RequestError("invalid_request", "That file was not uploaded.")
            try:
                upload = read_upload(path, self._client.settings)
            finally:
                with suppress(OSError):
                    path.unlink()
                    path.parent.rmdir()
            upload = upload._replace(param=file.get("orig_name") or path.name)
            count = 0 if upload.is_video else self._viewer.count_pages(upload)
        except RequestError as error:
            return changes | {self._status: views.status(error.message, is_error=True)}
        visit.upload, visit.page_count = upload, count
        return (
            changes
            | self._buttons(can_run=True)
            | {
                self._status: views.status("Choose a job, and press Run."),
                self._sheet: self._turn(visit, 1),
                self._number: gr.update(value=1, label=f"Page, of {count}", visible=count > 1),
            }
        )

    def _turn(self, visit: Visit, number: int | None) -> str:
        if not (upload := visit.upload):
            return ""
        if upload.is_video:
            return views.status("A clip has no preview.")
        number = min(max(number or 1, 1), visit.page_count)
        reply = visit.run.reply if visit.run else None
        boxes = boxes_in(reply).get((0, number), []) if reply else []
        try:
            image = self._viewer.page(upload, number, boxes, _PAGE_SIDE)
        except RequestError as error:
            return views.status(error.message, is_error=True)
        return views.picture(image, f"Page {number}, with {len(boxes)} boxes")

    def _buttons(self, can_run: bool, can_stop: bool = False) -> Changes:
        runs: Changes = {button: gr.update(interactive=can_run) for button in self._jobs}
        return runs | {self._stop: gr.update(visible=can_stop)}

    def _run(self, names: list[str], visit: Visit, *values: Any) -> Iterator[Changes]:
        if not (upload := visit.upload):
            yield self._forget(visit)
            return
        visit.stop()
        run = visit.run = Run(self._client, self._viewer, upload, _fields(names, values))
        try:
            yield dict.fromkeys(self._results, "") | self._buttons(can_run=False, can_stop=True)
            while not (run.ended.wait(_TICK_SECONDS) or run.stop.is_set()):
                done = len(run.reply.pages) if run.reply else 0
                pages = f" {done} of {run.page_count} pages are done." * bool(run.page_count)
                working = views.status(f"Working, for {run.seconds:.0f} s.{pages}")
                yield {self._answer: run.text, self._status: working}
            if visit.run is run:  # or its file has been taken away
                yield self._conclusion(visit, upload, run)
        finally:
            run.stop.set()  # the tab may have been closed

    def _conclusion(self, visit: Visit, upload: Upload, run: Run) -> Changes:
        reply, text, request = run.reply or Reply(), run.text, run.request
        if run.error or run.stop.is_set():
            status = views.status(run.error or "Stopped.", is_error=bool(run.error))
        else:
            pages = f" {run.page_count} pages," * (run.page_count > 1)
            status = views.status(f"Done:{pages} {run.seconds:.1f} s, with {reply.model}.")
        stem, files = Path(upload.param).stem, {}
        if text and request:
            is_json = reply.is_extraction
            suffix = "md" if request.convert == "markdown" else "json" if is_json else "txt"
            files[f"{stem}.{suffix}"] = text + "\n"
        if run.reply:
            files[f"{stem}.reply.json"] = json.dumps(reply.as_json(), ensure_ascii=False, indent=2)
        _, number = next(iter(boxes_in(reply)), (0, 1))
        changes = self._buttons(can_run=True) | {
            self._status: status,
            self._answer: text,
            self._details: views.details(reply) if run.reply else "",
            self._downloads: views.downloads(files),
            self._sheet: self._turn(visit, number),
            self._number: number,
        }
        if request:
            url = self._client.url
            given = request, upload, url, bool(url and self._client.settings.key)
            changes |= {self._curl: as_curl(*given), self._python: as_python(*given)}
        return changes


def _fields(names: list[str], values: tuple[Any, ...]) -> dict[str, Any]:
    fields = dict(zip(names, values, strict=True))
    fields.pop("preset" if fields.get("preset") == _OWN_SCHEMA else "schema", None)
    # Left empty, these must be refused. Without them the job would become a plain question.
    needed = "schema", "labels", "locate"
    return {name: value for name, value in fields.items() if value or name in needed}
