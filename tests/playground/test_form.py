"""What is typed in the playground's boxes, and how messages name those boxes."""

import random

import pytest

from processing.errors import RequestError
from vlscore.contract.request import Upload
from vlscore.contract.settings import Settings
from vlscore.playground.form import OWN_SCHEMA, in_the_pages_words, labels_in, read_form


def test_labels_are_read_however_they_are_listed():
    draw = random.Random(0)
    plain = ["credit note", "1.5", "-5", "driver's licence", '12" pipe', "A/B", "發票"]
    for _ in range(300):
        labels, text = draw.sample([*plain, "Smith, John"], 4), draw.choice(["", " ", "\n", ","])
        for label in labels:
            marks = draw.choice(['"{}"', "“{}”"]) if "," in label else "{}"
            text += draw.choice(["", "- ", "2. "]) + marks.format(label)
            text += draw.choice([",", ", ", " ; ", "\n", "\r\n", ",\n\n", "\t", " | ", "\uff0c"])
        assert labels_in(text) == labels_in(text * 2) == labels


@pytest.mark.parametrize(
    ("boxes", "named"),
    [
        ({"labels": " ,"}, "“Labels”"),
        ({"labels": '["a"]'}, "“Several may fit”"),
        ({"locate": ""}, "“What to find”"),
        ({"preset": OWN_SCHEMA, "schema": "{"}, "“JSON Schema”"),
        ({"preset": OWN_SCHEMA, "schema": ""}, "“JSON Schema”"),
        ({"preset": "invoice", "locale": "Narnia"}, "“Dates and numbers as in”"),
        ({"pages": "first"}, "“Pages”"),
    ],
)
def test_a_refusal_names_the_box(boxes, named):
    with pytest.raises(RequestError) as refused:
        read_form(boxes, Upload(b"", "a.pdf"), Settings())
    assert named in in_the_pages_words(refused.value.message)
