"""A request reads no more of a PDF's text than its tasks have a use for."""

from unittest import mock

import pytest

from vlscore.media.workers.reader import FileReader

from ..support.pdfs import bill
from ..support.pictures import b64


@pytest.mark.parametrize(
    ("fields", "reads"),
    [
        ({"labels": ["invoice", "letter"]}, (0, 0)),
        ({"prompt": "What is this?", "max_new_tokens": 2}, (1, 0)),
        ({"schema": {"const": 7}}, (0, 1)),
    ],
    ids=["labels", "question", "schema"],
)
def test_only_an_answer_that_is_checked_reads_the_whole_page(score, fields, reads):
    def spy(name):
        real = getattr(FileReader, name)
        return mock.patch.object(FileReader, name, autospec=True, side_effect=real)

    with spy("stored_text") as stored, spy("page") as whole:
        assert "error" not in score(file=b64(bill("Total 7")), max_image_tokens=16, **fields)
    assert (stored.call_count, whole.call_count) == reads
