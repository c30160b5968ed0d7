"""Looking for an e-invoice in a preset's file, and answering from it without the engine."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from processing.errors import Notice, RequestError
from processing.files import is_xml
from processing.pages import MOST_PAGES
from processing.pdf.rendering import is_pdf

from ..contract.request import Answer, Delta, Extract, Outcome, Question, Request, Timings
from ..extraction.page_words import PageWords
from ..media.allowance import Allowance
from ..media.page_reader import PageReader
from ..media.visuals import Media
from ..media.workers.reader import FileReader
from ..tasks.preset import from_xml, is_borne_out, left_to_the_model
from .runtime import Runtime


class Answered(NamedTuple):
    """Takes the place of a `Call`, for a request whose outcome is known already."""

    known: Outcome

    def deltas(self) -> Iterator[Delta]:
        answers = self.known.answers.values()
        return (Delta(answer.text) for answer in answers if isinstance(answer, Answer))

    def cancel(self) -> None:
        """Nothing is running."""

    def outcome(self) -> Outcome:
        return self.known

    def so_far(self) -> Outcome:
        return self.known


def with_e_invoice(runtime: Runtime, request: Request, allowance: Allowance) -> Request:
    """The request with its file's e-invoice in each preset's task, if it has one file with one."""
    presets = {name: q for name, q in request.questions.items() if q.fields.preset}
    if not presets or len(request.uploads) != 1:
        return request
    [upload] = request.uploads
    if not (is_pdf(upload.data) or is_xml(upload.data)):
        return request
    terms, notices = None, []
    try:
        terms = FileReader(runtime.workers, runtime.settings, allowance).e_invoice(upload)
    except RequestError as error:
        if is_xml(upload.data) or error.code not in ("invalid_image", "too_large"):
            raise
        notices = [Notice("xml_ignored", f"{error.message} The model read the pages instead.")]
    for name, question in presets.items():
        assert isinstance(question.task, Extract)
        task = question.task._replace(e_invoice=terms)
        presets[name] = replace(question, task=task, notices=[*question.notices, *notices])
    return replace(request, questions=request.questions | presets)


def without_the_model(
    runtime: Runtime, request: Request, allowance: Allowance, arrived: float
) -> Answered | None:
    """The outcome, if the XML answers every question."""
    is_bare = any(is_xml(upload.data) for upload in request.uploads)
    asked: dict[str, tuple[Question, Extract]] = {}
    for name, question in request.questions.items():
        task = question.task
        if not (isinstance(task, Extract) and task.e_invoice):
            return None
        if not is_bare and left_to_the_model(task):
            return None
        asked[name] = question, task

    # The limit on pictures is there for the model's sake.
    settings = runtime.settings.model_copy(update={"max_images": MOST_PAGES})
    reader = FileReader(runtime.workers, settings, allowance)
    request = replace(request, uploads=[]) if is_bare else request
    plugin = runtime.text_processor.plugin
    # OCR takes seconds, so it has its say only if the PDF's own text does not bear the XML out.
    for ocr in dict.fromkeys([None, runtime.ocr]):
        pages = PageReader(request, reader, ocr)
        media = Media(request, plugin, settings, reader, pages).fit(request.max_image_tokens)
        words = PageWords(media)
        answers = {name: from_xml(*pair, words, Answer()) for name, pair in asked.items()}
        if is_bare or all(is_borne_out(answer, words) for answer in answers.values()):
            break
    pictures = [row._replace(tokens=0) for row in media.picture_rows()]
    elapsed_ms = round((time.monotonic() - arrived) * 1000)
    return Answered(Outcome({**answers}, pictures, [], [], Timings(0, elapsed_ms, elapsed_ms), 0))
