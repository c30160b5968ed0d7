"""Answers from SmolVLM-256M's real weights, through the code that Qwen3-VL runs on."""

import subprocess
import sys

import numpy as np
import pytest

from vlscore.engine.runners.fused import FusedDecoder
from vlscore.service.drift import Drift, predictions
from vlscore.wire.scoring import read_scoring

from ..conftest import SMOLVLM, Scorer
from ..support.pictures import b64, disc, invoice, mosaic
from ..support.server import ROOT

SMALL = {"max_image_tokens": 64}
TEXT = {"type": "string"}


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_it_reads_the_number_off_an_invoice(trained_server):
    status, reply = trained_server.post((ROOT / "sample-request.json").read_bytes())
    assert (status, reply["finish_reason"], reply["model"]) == (
        200,
        "stop",
        "SmolVLM-256M-Instruct",
    )
    assert "48213" in reply["result"]


def test_a_schema_reads_an_invoices_number(trained_server):
    schema = {
        "type": "object",
        "properties": {"invoice_number": {"type": "integer"}},
        "required": ["invoice_number"],
    }
    body = {
        "image": b64(invoice("90571")),
        "prompt": "What is the invoice number?",
        "schema": schema,
    }
    assert trained_server.post(body | SMALL)[1]["data"] == {"invoice_number": 90571}


def extract(server, picture, properties, **options):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return server.post({"image": b64(picture), "schema": schema} | SMALL | options)[1]


def test_the_grammar_alone_loses_no_field(trained_server):
    """Held to compact JSON, the model miscopies these strings, and doubts them."""
    properties = dict.fromkeys(["invoice_number", "date", "item"], TEXT)
    for number, date in ("48213", "14 March 2026"), ("90571", "2 June 2025"):
        reply = extract(trained_server, invoice(number, date=date), properties, recheck=False)
        assert reply["data"] == {"invoice_number": number, "date": date, "item": "Office chairs"}
        assert reply["min_confidence"] > 0.8


@pytest.mark.parametrize(
    ("locale", "printed", "day"),
    [
        ("de-DE", ("1.234,50", "03.04.2012"), "2012-04-03"),
        ("en-US", ("1,234.50", "03/04/2012"), "2012-03-04"),
    ],
)
def test_printed_dates_and_amounts_come_out_right(trained_server, locale, printed, day):
    properties = {"date": TEXT | {"format": "date"}, "total": {"type": "number"}}
    reply = extract(trained_server, invoice("48213", *printed), properties, locale=locale)
    assert (reply["data"], reply["warnings"]) == ({"date": day, "total": 1234.5}, [])


@pytest.mark.parametrize("colour", ["red", "green", "blue"])
def test_labels_pick_a_shapes_colour(trained_server, colour):
    body = {
        "image": b64(disc(colour)),
        "prompt": "What colour is the circle?",
        "labels": ["red", "green", "blue", "red and blue"],
    }
    reply = trained_server.post(body | SMALL)[1]
    assert reply["result"] == colour
    assert sum(reply["probabilities"].values()) == pytest.approx(1)


def test_the_examples(trained_server):
    url, picture = f"{trained_server.url}/score", ROOT / "examples" / "invoice.png"
    said = example("extract_invoice.py", url, picture, "320")
    assert '"invoice_number": "48213", "date": "2026-03-14"' in said
    assert "passed: The total is 719.40." in said
    with pytest.raises(subprocess.CalledProcessError) as refused:
        example("extract_invoice.py", url, ROOT / "LICENSE")
    assert refused.value.stderr.startswith("`file` ")
    scores = {
        line.split(":")[0]: float(line.split()[1])
        for line in example("moderate.py", url, picture).splitlines()
    }
    assert max(scores, key=scores.get) == "document"
    whole, streamed = example("openai_client.py", url).splitlines()
    assert whole == streamed
    assert "Paris" in whole


def test_int8_stays_close_to_float32():
    pictures = invoice(), disc("red"), mosaic(1), invoice("1200", "15.99").rotate(8)
    prompts = "Describe this image in detail.", "Write a long story about this image."
    bodies = [{"image": b64(p), "prompt": text} | SMALL for text in prompts for p in pictures]
    reference, ours = [], []
    with Scorer(SMOLVLM, precision="float32") as exact, Scorer(SMOLVLM) as quick:
        assert isinstance(quick.engine.model.decoder, FusedDecoder)
        for request in (read_scoring(body, exact.service.settings) for body in bodies):
            if sum(map(len, ours)) >= 500:
                break
            tokens, logprobs = predictions(exact.service, request, 100)
            reference.append(logprobs)
            ours.append(predictions(quick.service, request, tokens)[1])
    drift = Drift.between(np.concatenate(reference), np.concatenate(ours))
    assert drift.tokens >= 500
    assert drift.mean_kl <= 0.003
