"""Converting a PDF's pages from their own text, in a process that has loaded no model."""

import hashlib
import time
from dataclasses import replace
from pathlib import Path

from processing.pages import MOST_PAGES
from processing.pdf.rendering import is_pdf

from ..contract.reply import PageReply
from ..contract.request import Outcome, PageOutcome, Request, Timings
from ..contract.settings import Settings
from ..media.page_reader import PageReader
from ..media.workers.pool import Pool
from ..media.workers.reader import FileReader
from ..service.ocr_start import OcrStart
from ..tasks.converted_page import text_layer_answer
from ..wire.scoring_reply import page_reply


def may_need_no_model(request: Request) -> bool:
    """Whether the request is to convert one PDF, from its text layer where that is sound."""
    uploads = request.uploads
    return request.fields.text_layer and len(uploads) == 1 and is_pdf(uploads[0].data)


class TextLayer:
    """The workers that read a PDF's text, with OCR to check its fonts as the service does."""

    def __init__(self, settings: Settings, model_folder: Path) -> None:
        """The OCR weights are looked for beside `model_folder`, which need not exist."""
        self._settings = settings
        self._ocr = OcrStart(settings, model_folder).worker(settings.threads or 1)
        self._workers = Pool()

    def close(self) -> None:
        self._workers.close()
        if self._ocr:
            self._ocr.close()

    def convert(self, request: Request, model: str) -> list[PageReply] | None:
        """The request's pages, or None if one of them needs the model, whose name they bear."""
        assert request.convert
        [upload], began = request.uploads, time.monotonic()
        upload = upload._replace(digest=hashlib.sha256(upload.data).digest())
        files = FileReader(self._workers, self._settings)
        reader = PageReader(replace(request, uploads=[upload]), files, self._ocr)
        count, pages = files.count_pages(upload), []
        for number in request.pages.by_file(1)[0].of(count, MOST_PAGES, upload.param):
            page = reader.text_layer(0, number)
            if not (page and page.is_sound):
                return None
            reader.forget(0, number)
            answer = text_layer_answer(page, request.convert.form)
            spent_ms = round((time.monotonic() - began) * 1000)
            outcome = Outcome({"": answer}, [], [], [], Timings(0, spent_ms, spent_ms), 0)
            pages.append(page_reply(PageOutcome(0, number, count, outcome), model, named=False))
        return pages
