"""The playground without a browser: the code that it offers, and its runs on a local model."""

import json
import os
import subprocess
import sys
from base64 import b64decode

import pytest

from vlscore.client.local import Local
from vlscore.client.viewer import Viewer
from vlscore.contract.request import Upload
from vlscore.contract.settings import Settings
from vlscore.playground.run import Run, can_locate
from vlscore.playground.snippets import as_curl, as_python
from vlscore.wire.scoring import ScoringRequest

from ..support.commands import document
from ..support.front_door import KEY
from ..support.pictures import b64, mosaic
from ..support.server import wait_for

PICTURE = b64decode(b64(mosaic(1)))


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": '@it\'s "$(echo 1)" `é`;type=x\n{name}', "max_tokens": 4},
        {"labels": ["a, b", "<c"], "multi_label": True, "pages": "2"},
        {"convert": "text", "text_layer": True},
    ],
)
def test_the_copied_code_sends_the_same_request(server, tmp_path, fields):
    upload = Upload(document(2), '-it\'s "$a";b,\\c.pdf')
    (tmp_path / upload.param).write_bytes(upload.data)
    given = (
        ScoringRequest.read(fields, Settings()),
        upload,
        f"{server.url}/score",
        Settings(key=KEY),
    )
    _, expected = server.post(fields | {"file": b64(upload.data)})

    def output(*words):
        environment = os.environ | {"VLSCORE_KEY": KEY}
        return subprocess.check_output(words, cwd=tmp_path, env=environment, text=True, timeout=120)

    reply = json.loads(output("sh", "-c", as_curl(*given)))
    assert (reply["result"], reply["images"]) == (expected["result"], expected["images"])
    printed = output(sys.executable, "-c", as_python(*given))
    for answer in expected.get("pages", [expected]):
        assert f"'result': {answer['result']!r}" in printed


def test_the_copied_code_serves_the_same_local_model():
    settings = Settings(model="my models/a", adapter="tuned")
    given = ScoringRequest.read({}, settings), Upload(PICTURE, "a.png"), None, settings
    for code in as_curl(*given), as_python(*given):
        assert "vlscore serve --model 'my models/a' --adapter tuned\n" in code


def test_locate_is_known_to_be_beyond_a_family(tiny):
    with Local(Settings(model=str(tiny("smolvlm")[0]))) as client:
        assert not can_locate(client)


def test_stop_frees_a_local_model(tiny):
    settings, upload = Settings(model=str(tiny()[0])), Upload(document(20), "a.pdf")
    endless = {"max_tokens": 9000, "stop_on_repetition": False}
    with Local(settings) as client, Viewer(settings) as viewer:
        admission = client._service.admission
        assert can_locate(client)
        for fields in endless | {"pages": "1"}, endless | {"each_page": True}:
            run = Run(client, viewer, upload, ScoringRequest.read(fields, settings), {})
            wait_for(lambda run=run: run.progress.text or run.progress.partial_texts)
            run.stop.set()
            assert run.ended.wait(60)
            wait_for(lambda: not admission.count)
            assert (run.error, run.reply) == ("", None)
