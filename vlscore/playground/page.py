"""What the page does: a handler for each of its controls."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from processing.errors import RequestError
from processing.files import is_xml

from ..batch.files import read_upload
from ..client.base import Client
from ..client.viewer import Viewer
from ..contract.request import Upload
from ..engine.faults import log_fault
from ..wire.scoring import ScoringRequest
from . import views
from .form import in_the_pages_words, read_form
from .layout import START, Layout
from .report import report_on
from .run import Run, can_locate
from .snippets import as_curl, as_python
from .tables import Box, boxes_of, sections_of

_TICK_SECONDS = 0.25
_PAGE_SIDE = 1400
Values = dict[Any, Any]  # by component


@dataclass
class Visit:
    """What the server holds for one browser tab. It is all in memory."""

    upload: Upload | None = None
    page_count: int = 0  # none for a clip or an e-invoice's XML
    run: Run | None = None
    boxes: list[Box] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)  # each request's latest, to go on from

    def stop(self) -> None:
        if self.run:
            self.run.stop.set()

    def forget(self) -> None:
        self.stop()
        self.upload, self.run, self.boxes, self.runs = None, None, [], {}


class Playground:
    """The page and its handlers, which every browser tab shares."""

    def __init__(self, client: Client, viewer: Viewer, uploads: Path) -> None:
        """Gradio saves each upload under `uploads`."""
        self._client, self._viewer, self._uploads = client, viewer, uploads.resolve()
        with gr.Blocks(analytics_enabled=False, title="vlscore", fill_width=True) as self.blocks:
            self._visit, self._job, self._ui = gr.State(Visit()), gr.State("Ask"), Layout()
            self._connect()

    def _connect(self) -> None:
        ui, visit = self._ui, self._visit
        self._results = [ui.answer, ui.details, ui.remarks, ui.downloads]
        shown = [*self._results, ui.status, ui.sheet, ui.number, ui.stop]
        shown += [job.run for job in ui.jobs.values()]
        of_file = [*shown, ui.file, ui.name, ui.remove, ui.paging, ui.pages, ui.each_page]
        boxes = {box for name in ui.jobs for box in self._boxes(name).values()}
        quietly: dict[str, Any] = {"show_progress": "hidden", "concurrency_limit": None}
        latest: dict[str, Any] = quietly | {"trigger_mode": "always_last"}

        self.blocks.load(self._offer_locate, None, ui.jobs["Locate"].tab, **quietly)
        # Unprocessed, or Gradio would leave a file of its own beside each upload.
        ui.file.upload(self._take, [visit, ui.file], of_file, preprocess=False, **quietly)
        ui.remove.click(self._forget, visit, of_file, **quietly)
        ui.number.input(self._sheet, [visit, ui.number], ui.sheet, **latest)
        ui.details.select(self._show_box, visit, [ui.sheet, ui.number], **latest)
        ui.stop.click(Visit.stop, visit, **quietly)
        for name, job in ui.jobs.items():
            job.tab.select(partial(str, name), None, self._job, **quietly)
            job.run.click(partial(self._run, name), {visit, *boxes}, shown, **quietly)
        changes = [self._job.change, ui.name.change, *(box.change for box in boxes)]
        gr.on(changes, self._code, {visit, self._job, *boxes}, [ui.curl, ui.python], **latest)

    def _boxes(self, job: str) -> dict[str, Any]:
        return self._ui.jobs[job].boxes | {"pages": self._ui.pages, "each_page": self._ui.each_page}

    def _request(self, job: str, values: Values, upload: Upload) -> ScoringRequest:
        typed = {name: values[box] for name, box in self._boxes(job).items()}
        return read_form(typed, upload, self._client.settings)

    def _offer_locate(self) -> Any:
        return gr.update(visible=can_locate(self._client))

    def _forget(self, visit: Visit) -> Values:
        visit.forget()
        ui = self._ui
        return (
            dict.fromkeys([*self._results, ui.sheet, ui.name, ui.pages], "")
            | {each: gr.update(visible=False) for each in (ui.number, ui.remove, ui.paging)}
            | self._buttons(can_run=False)
            | {ui.status: views.status(START), ui.file: None, ui.each_page: False}
        )

    def _take(self, visit: Visit, file: dict[str, Any]) -> Values:
        ui, changes = self._ui, self._forget(visit)
        try:
            upload = self._into_memory(file)
            has_pages = not (upload.is_video or is_xml(upload.data))
            count = self._viewer.count_pages(upload) if has_pages else 0
        except RequestError as error:
            return changes | {ui.status: views.status(error.message, "failed")}
        visit.upload, visit.page_count = upload, count
        return (
            changes
            | self._buttons(can_run=True)
            | {
                ui.name: views.file_name(upload.param),
                ui.remove: gr.update(visible=True),
                ui.paging: gr.update(visible=count > 1),
                ui.status: views.status("Choose a job, and press Run."),
                ui.sheet: self._sheet(visit, 1),
                ui.number: gr.update(value=1, label=f"Page, of {count}", visible=count > 1),
            }
        )

    def _into_memory(self, file: dict[str, Any]) -> Upload:
        """Read an upload, and delete it from the disk."""
        path = Path(file["path"]).resolve()
        if not path.is_relative_to(self._uploads):  # the browser says where it lies
            raise RequestError("invalid_request", "That file was not uploaded.")
        try:
            return read_upload(path, self._client.settings, file.get("orig_name") or path.name)
        finally:
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()

    def _sheet(self, visit: Visit, number: int | None, chosen: Box | None = None) -> str:
        if not (upload := visit.upload):
            return ""
        if not visit.page_count:
            return views.status("This file has no page to show.")
        number = min(max(number or 1, 1), visit.page_count)
        try:
            size = self._viewer.picture(upload, number).size
            image = self._viewer.page(upload, number, side=_PAGE_SIDE)
        except RequestError as error:
            return views.status(error.message, "failed")
        boxes = [box for box in visit.boxes if box.page == number]
        return views.sheet(image, number, size, boxes, chosen)

    def _show_box(self, visit: Visit, event: gr.EventData) -> Any:
        if not 0 <= event.box < len(boxes := visit.boxes):  # a new run has begun
            return gr.skip()
        box = boxes[event.box]
        return self._sheet(visit, box.page, box), box.page

    def _code(self, values: Values) -> list[str]:
        """The request that Run would send now, as curl and as Python."""
        if not (upload := values[self._visit].upload):
            return ["# Drop a file first."] * 2
        try:
            request = self._request(values[self._job], values, upload)
        except RequestError as error:
            return [views.encodable(f"# {in_the_pages_words(error.message)}")] * 2
        given = request, upload, self._client.url, self._client.settings
        return [views.encodable(write(*given)) for write in (as_curl, as_python)]

    def _buttons(self, can_run: bool, can_stop: bool = False) -> Values:
        runs: Values = {job.run: gr.update(interactive=can_run) for job in self._ui.jobs.values()}
        return runs | {self._ui.stop: gr.update(visible=can_stop)}

    def _run(self, job: str, values: Values) -> Iterator[Values]:
        ui, visit, blank = self._ui, values[self._visit], dict.fromkeys(self._results, "")
        if not (upload := visit.upload):
            yield blank | self._buttons(can_run=False) | {ui.status: views.status(START)}
            return
        try:
            request = self._request(job, values, upload)
        except RequestError as error:
            yield {ui.status: views.status(error.message, "failed")}
            return
        visit.stop()
        key = request.model_dump_json(exclude={"pages"})
        earlier = visit.runs[key].pages_to_keep() if key in visit.runs else {}
        run = Run(self._client, self._viewer, upload, request, earlier)
        visit.run = visit.runs[key] = run
        try:
            yield from self._follow(visit, run)
        except Exception as error:  # whatever a reply holds, the buttons must come back
            log_fault("showing an answer", error)
            failed = views.status("The answer could not be shown. The log has the cause.", "failed")
            yield self._buttons(can_run=True) | {ui.status: failed}
        finally:
            run.stop.set()  # the tab may have been closed

    def _follow(self, visit: Visit, run: Run) -> Iterator[Values]:
        ui = self._ui
        yield (
            dict.fromkeys(self._results, "")
            | self._buttons(can_run=False, can_stop=True)
            | {ui.status: views.status(*report_on(run).working())}
        )
        while not (run.ended.wait(_TICK_SECONDS) or run.stop.is_set()):
            report = report_on(run)
            text = views.encodable(report.text(is_final=False))
            yield {ui.answer: text, ui.status: views.status(*report.working())}
        if visit.run is not run:  # its file has been taken away
            yield gr.skip()
            return
        report = report_on(run)
        sections = sections_of(report.reply) if report.reply else []
        has_table = any(section.rows for section in sections)
        changes = self._buttons(can_run=True) | {
            ui.status: views.status(*report.status()),
            ui.answer: views.encodable(report.text()),
            ui.details if has_table else ui.remarks: views.details(sections),
            ui.downloads: views.downloads(report.files()),
        }
        had_boxes, visit.boxes = bool(visit.boxes), boxes_of(sections)
        if had_boxes or visit.boxes:
            number = min((box.page for box in visit.boxes), default=1)
            changes |= {ui.sheet: self._sheet(visit, number), ui.number: number}
        yield changes
