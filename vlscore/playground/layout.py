"""The page's components, in three columns: the request, the answer, and the file's page."""

from functools import partial
from typing import Any, NamedTuple

import gradio as gr

from . import views
from .form import BOXES, OWN_SCHEMA

START = "Drop a file, choose a job, and press Run."
_SCHEMA = '{"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}'
# A row that is clicked, or entered by the keyboard, is sent as the number of its box.
_CHOOSE_A_ROW = """
const choose = (event) => {
  const row = event.target.closest("tr.has-box");
  const rows = [...element.querySelectorAll("tr.has-box")];
  if (!row || (event.key && event.key !== "Enter")) return;
  rows.forEach((each) => each.classList.toggle("chosen", each === row));
  trigger("select", { box: rows.indexOf(row) });
};
element.addEventListener("click", choose);
element.addEventListener("keydown", choose);
"""
_SHOW_THE_CHOSEN_BOX = """
const show = () => element.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
watch("value", () => element.querySelector("img")?.decode().then(show, () => {}));
"""
# Anywhere but on the upload box, the browser would leave the page to show the file.
_TAKE_A_DROP_ANYWHERE = """
const hasFiles = (event) => event.dataTransfer.types.includes("Files");
document.addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  event.stopPropagation();
  const input = document.querySelector("#file input[type=file]"), first = new DataTransfer();
  first.items.add(event.dataTransfer.files[0]);
  input.files = first.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
}, true);
"""


class Job(NamedTuple):
    """One tab of the request."""

    tab: gr.Tab
    boxes: dict[str, Any]  # by request field
    run: gr.Button


class Layout:
    """Every component. Make it inside `gr.Blocks`."""

    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        with gr.Row():
            with gr.Column(scale=3, min_width=400):
                self._file()
                self._jobs()
                self._code()
            with gr.Column(scale=4):
                self._answer()
            with gr.Column(scale=5):
                self.number = gr.Number(1, label="Page", precision=0, visible=False)
                self.sheet = gr.HTML(elem_id="sheet", js_on_load=_SHOW_THE_CHOSEN_BOX)

    def _file(self) -> None:
        gr.HTML("<h2>vlscore</h2>", js_on_load=_TAKE_A_DROP_ANYWHERE)
        # It is emptied after each upload, since it takes no file while it holds one.
        self.file = gr.File(label="A picture, a PDF or a clip", height=130, elem_id="file")
        with gr.Row(equal_height=True):
            self.name = gr.HTML(elem_id="name", scale=1)
            self.remove = gr.Button("Remove", size="sm", scale=0, min_width=80, visible=False)

    def _jobs(self) -> None:
        def job(tab: gr.Tab, **boxes: Any) -> None:
            run = gr.Button("Run", variant="primary", interactive=False)
            self.jobs[str(tab.label)] = Job(tab, boxes, run)

        with gr.Tab("Ask") as tab:
            job(tab, prompt=_text("prompt", placeholder="Describe this image.", lines=2))
        with gr.Tab("Extract") as tab:
            choices = ["invoice", "receipt", OWN_SCHEMA]
            preset = gr.Radio(choices, value="invoice", label=BOXES["preset"])
            schema = _text("schema", value=_SCHEMA, lines=4, visible=False)
            preset.change(lambda name: gr.update(visible=name == OWN_SCHEMA), preset, schema)
            locale = _text("locale", placeholder="en-GB, de-DE, ...")
            job(tab, preset=preset, schema=schema, locale=locale)
        with gr.Tab("Classify") as tab:
            how = "With commas between them, or one to a line"
            labels = _text("labels", value="invoice, receipt, letter, photo", info=how, lines=2)
            job(tab, labels=labels, multi_label=_tick("multi_label"))
        with gr.Tab("Locate", visible=False) as tab:  # until the model is known to give boxes
            job(tab, locate=_text("locate", placeholder="signatures"))
        with gr.Tab("Convert") as tab:
            convert = gr.Radio(["markdown", "text"], value="markdown", label="To")
            job(tab, convert=convert, text_layer=_tick("text_layer", "where it is sound (faster)"))
        self.stop = gr.Button("Stop", visible=False)
        with gr.Group(visible=False) as self.paging:
            self.pages = _text("pages", placeholder="all, or such as 1-3,5")
            self.each_page = _tick("each_page", "(for long documents)")

    def _answer(self) -> None:
        self.status = gr.HTML(views.status(START), elem_id="status")
        self.details = gr.HTML(elem_id="details", js_on_load=_CHOOSE_A_ROW)
        self.answer = gr.Textbox(
            label="Answer",
            elem_id="answer",
            lines=4,
            max_lines=20,
            interactive=False,
            buttons=["copy"],
        )
        self.downloads = gr.HTML(elem_id="downloads")
        self.remarks = gr.HTML(elem_id="remarks")  # of an answer that has no table

    def _code(self) -> None:
        with gr.Accordion("The same request as code", open=False):
            code = partial(gr.Code, interactive=False, show_line_numbers=False, wrap_lines=True)
            self.curl = code(language="shell", label="curl", elem_id="curl")
            self.python = code(language="python", label="Python", elem_id="python")


def _text(field: str, **options: Any) -> gr.Textbox:
    return gr.Textbox(label=BOXES[field], **options)


def _tick(field: str, explanation: str = "") -> gr.Checkbox:
    return gr.Checkbox(label=f"{BOXES[field]} {explanation}".strip())
