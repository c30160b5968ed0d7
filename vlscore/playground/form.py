"""From the page's boxes to a request, and from the API's messages back to those boxes."""

import re
from typing import Any

from processing.errors import RequestError
from processing.pages import EACH_PAGE

from ..contract.field_types import holds_json
from ..contract.request import Upload
from ..contract.settings import Settings
from ..wire.scoring import ScoringRequest

OWN_SCHEMA = "my own schema"
BOXES = {  # each box's label, by the request field that it fills
    "prompt": "Question",
    "preset": "Fields",
    "schema": "JSON Schema",
    "locale": "Dates and numbers as in",
    "labels": "Labels",
    "multi_label": "Several may fit",
    "locate": "What to find",
    "text_layer": "Use the PDF's own text",
    "pages": "Pages",
    "each_page": "Each page on its own",
}
# What the page says in place of words that were written for a program. Longer ones come first.
_REWORDINGS = {
    EACH_PAGE: "tick `each_page`",
    "or use `each_page`": "or tick `each_page`",
    "fewer `pages`": "fewer pages",
    "allow shrinking with `min_image_tokens`, ": "",
    "`data` is only the first: see `documents`": "Each is shown under its pages",
    " `data` is only the first document: see `documents`.": "",
    "; a clip goes in `video`": ", or a clip",
    'send it alone, with `"preset": "invoice"` and no other question or `each_page`': (
        "choose Extract, with invoice as its `preset`"
    ),
    "`locate` needs": "Locate needs",
    "`locate` takes": "Locate takes",
    "`convert`": "Convert",
    "`data`": "data",
    "`sources`": "The search for values",
    "`deadline_ms`": "the service's VLSCORE_DEADLINE_MS",
    "`max_image_tokens`": "the service's VLSCORE_MAX_IMAGE_TOKENS",
    "`max_new_tokens`": "the limit on an answer's length",
    "Lower `parallel`.": "Try later.",
    "Run the command again.": "Start vlscore ui again.",
    **{f"`{field}`": f"“{label}”" for field, label in BOXES.items()},
}
_BETWEEN = r",;|\t\r\n\u3001\uff0c\uff1b\u060c"  # with the commas of Chinese, Japanese and Arabic
_BULLET = r"(?:[-*\u2022]|\d+[.)])[ ]+"
_LABEL = re.compile(
    rf'(?:{_BULLET})?(?:["“](?P<quoted>[^"”\n]+)["”]|(?P<bare>[^\s{_BETWEEN}][^{_BETWEEN}]*))'
)


def in_the_pages_words(message: str) -> str:
    for written, shown in _REWORDINGS.items():
        message = message.replace(written, shown)
    return message


def labels_in(text: str) -> list[str]:
    """The labels in a list as people type one. Quotes keep a label that has a comma whole."""
    labels = ((found["quoted"] or found["bare"]).strip() for found in _LABEL.finditer(text))
    return [*dict.fromkeys(filter(None, labels))]


def read_form(boxes: dict[str, Any], upload: Upload, settings: Settings) -> ScoringRequest:
    """The request that a job's boxes make. Raises a RequestError if it could not be answered."""
    fields = dict(boxes)
    fields.pop("preset" if fields.get("preset") == OWN_SCHEMA else "schema", None)
    if "labels" in fields and not holds_json(fields["labels"]):
        fields["labels"] = labels_in(fields["labels"])
    # Left empty, these must be refused. Without them the job would become a plain question.
    needed = "schema", "labels", "locate"
    fields = {name: value for name, value in fields.items() if value or name in needed}
    request = ScoringRequest.read(fields, settings)
    if request.labels is not None and len(request.labels) < 2 - request.multi_label:
        message = "`labels` needs two or more, with commas between them or one to a line."
        cure = "To ask about one label, tick `multi_label`."
        raise RequestError("invalid_request", f"{message} {cure}", "labels")
    request.internal([upload], settings)
    return request
