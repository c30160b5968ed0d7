"""`vlscore.Client`."""

import datetime
import io
import json
import os
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import pytest
from PIL import Image, ImageOps
from pydantic import BaseModel, field_validator

import vlscore
from vlscore.api.files import as_upload
from vlscore.client.base import Stopped
from vlscore.contract.settings import Settings

from ..batch.stand_in import StandIn, pdf
from ..support.commands import document, merge
from ..support.pdfs import one_page
from ..support.pictures import b64, mosaic, saved
from ..support.scripted import writing
from ..support.server import ROOT


class Bill(BaseModel):
    vendor: str
    date: datetime.date
    total: Decimal

    @field_validator("vendor")
    @classmethod
    def _is_known(cls, name):
        assert name != "Nobody", "is not in the ledger"
        return name


@pytest.fixture(scope="module")
def client(tiny):
    with vlscore.Client(tiny()[0], progress=False) as client:
        yield client


def standing_in(stand_in):
    client = vlscore.Client(endpoint="http://127.0.0.1:1", progress=False)
    client._client = stand_in
    return client


def python(code, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_every_form_of_a_file_gets_the_services_answer(client, score, tmp_path):
    image, path = mosaic(1), tmp_path / "a.png"
    image.save(path)
    image.save(just_written := io.BytesIO(), "PNG")
    expected = score(image=b64(image), prompt="What?", max_new_tokens=6)["result"]
    with path.open("rb") as opened:
        for file in (
            path,
            str(path),
            path.read_bytes(),
            opened,
            opened,
            just_written,
            image,
            [image],
        ):
            reply = client.ask(file, "What?", max_new_tokens=6)
            assert (reply.result, str(reply)) == (expected, expected)
    labels = client.classify(image, ("cat", "dog"))
    assert labels.probabilities == score(image=b64(image), labels="cat,dog")["probabilities"]
    assert len(client.ask([image, path], max_new_tokens=1).images) == 2


@pytest.mark.parametrize("mode", ["RGB", "CMYK", "L"])
def test_an_image_keeps_its_pixels_and_its_orientation(mode):
    (exif := Image.Exif())[0x0112] = 6
    mosaic(1, (64, 32)).convert(mode).save(photo := io.BytesIO(), "JPEG", exif=exif)
    sent = Image.open(io.BytesIO(as_upload(Image.open(photo), Settings()).data))
    upright = [ImageOps.exif_transpose(image) for image in (sent, Image.open(photo))]
    assert upright[0].size == (32, 64)
    assert upright[0].tobytes() == upright[1].tobytes()


def test_extract_gives_an_instance_of_the_class(client, score):
    answer = {"vendor": "<b>Acme</b>", "date": "2026-03-04", "total": 7.5}
    with writing(score, json.dumps(answer)):
        reply = client.extract(mosaic(1), Bill, recheck=False)
        assert client.extract(mosaic(1), Bill.model_json_schema(), recheck=False).data == answer
    assert reply.data == Bill(**answer)
    assert reply.as_json()["data"] == answer
    assert reply.confidence.keys() == {"/vendor", "/date", "/total"}
    assert "&lt;b&gt;Acme" in reply._repr_html_()

    with writing(score, json.dumps(answer | {"vendor": "Nobody"})):
        refused = client.extract(mosaic(1), Bill, recheck=False)
    assert (refused.data, refused.warnings[-1].code) == (None, "no_data")
    assert "not in the ledger" in refused.warnings[-1].message
    assert "Nobody" in refused.result


def test_convert_reads_only_some_pages_with_the_model(tiny, score):
    with vlscore.Client(tiny()[0], progress=False) as client, writing(score, "# Scanned"):
        scan = saved(mosaic(1), "PDF")
        converted = client.convert(merge([document(1), scan, document(1)]), text_layer=True)
    assert [page.origin for page in converted.pages] == ["text_layer", "model", "text_layer"]
    assert converted._repr_markdown_() == converted.markdown
    chunks = converted.chunks()
    assert [(c.pages, c.headings) for c in chunks] == [([1], []), ([2, 3], ["Scanned"])]
    with pytest.raises(vlscore.StartupError, match="closed"):
        client.ask(None, "Still there?")


def test_an_endpoint_answers_alike_and_needs_no_torch(client, server, tmp_path):
    mosaic(1).save(tmp_path / "a.png")
    code = f"""if True:
        import sys, vlscore
        assert not {{"pydantic", "PIL", "numpy"}} & sys.modules.keys()
        with vlscore.Client(endpoint={server.url!r}) as client:
            print(ascii(client.ask("a.png", max_new_tokens=4).result))
            try:
                client.ask(b"no picture")
            except vlscore.VlscoreError as error:
                print(error.code)
        assert "torch" not in sys.modules
    """
    done = python(code, tmp_path)
    expected = client.ask(mosaic(1), max_new_tokens=4).result
    assert (done.stdout, done.stderr) == (f"{expected!a}\ninvalid_image\n", "")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c: c.ask("missing.png"), "There is no file 'missing.png'"),
        (lambda c: c.ask(ROOT), "is a folder"),
        (lambda c: c.ask("https://example.invalid/a.png?sig=1"), "not a URL"),
        (lambda c: c.ask(io.StringIO("a")), "open as text"),
        (lambda c: c.ask(3), "not int"),
        (lambda c: c.ask(b"", max_token=3), "max_new_tokens"),
        (lambda c: c.ask(b"", system=object()), "`system` is not JSON"),
        (lambda c: c.extract(b"", "bill"), "'invoice' or 'receipt'"),
        (lambda c: c.extract(b"", Bill.model_construct()), "pydantic class"),
        (lambda c: c.convert(b"%PDF-1.7"), "damaged"),
        (lambda c: c.convert(one_page(), pages=range(2, 4)), "page"),
        (lambda c: c.map(c.ask, "scans"), "many files"),
        (lambda c: vlscore.Client("a", endpoint="http://127.0.0.1:1"), "its own model"),
        (lambda c: vlscore.Client(api_key="secret"), "^'api_key' is not a setting"),
    ],
)
def test_a_mistake_is_named_before_any_model_is_looked_for(call, words):
    with vlscore.Client("./no-model") as client, pytest.raises(vlscore.VlscoreError, match=words):
        call(client)


def test_map_keeps_the_order_and_goes_on_past_a_bad_file(capsys, monkeypatch):
    monkeypatch.setattr("vlscore.api.client._QUIET_SECONDS", 0)
    client, files = standing_in(StandIn()), [pdf("a", 2), Path("missing.pdf"), pdf("c")]
    client._progress, client._client.width = True, 3
    with client:
        given, (first, error, last) = zip(*client.map(client.convert, iter(files)), strict=True)
    assert (list(given), error.code) == (files, "invalid_request")
    assert (first.markdown, last.markdown) == ("a page 1\n\na page 2", "c page 1")
    assert "3/3" in capsys.readouterr().err


def test_leaving_map_stops_what_is_under_way():
    begun, stopped = threading.Event(), threading.Event()

    class Slow(StandIn):
        def answer(self, request, uploads, stop=None):
            if b"slow" not in uploads[0].data:
                return super().answer(request, uploads)
            begun.set()
            if stop.wait(30):
                stopped.set()
            raise Stopped

    client = standing_in(Slow())
    for _ in client.map(client.ask, [pdf("quick"), pdf("slow")]):
        assert begun.wait(30)
        break
    assert stopped.wait(30)


@pytest.mark.parametrize("own", ["processing.py", "plugins/__init__.py"])
def test_a_module_that_hides_one_of_ours_is_named(own, tmp_path):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).touch()
    error = python("import vlscore", tmp_path).stderr.splitlines()[-1]
    assert error.startswith(f"ImportError: {tmp_path / own.partition('/')[0]} hides vlscore's")


def test_a_plain_folder_named_plugins_works_beside_ours(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "mine.py").write_text("print('mine')")
    assert python("import vlscore, plugins.mine, plugins.boxes", tmp_path).stdout == "mine\n"
