"""What drafts gain and cost: granite-docling on a folder of PDFs, and steps at the 2B's size."""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import pypdfium2 as pdfium

from tests.conftest import Scorer
from tests.support.pictures import b64
from tests.support.scripted import writing
from vlscore.engine.machine import use_threads
from vlscore.engine.runners.decoder import ForwardInput

from .checkpoint import qwen3_vl_2b

GRANITE = "ibm-granite/granite-docling-258M"
CONTEXT, PAGE_TOKENS = 1024, 800
PATIENT = {"deadline_ms": 900_000}
Results = dict[str, Any]


@contextmanager
def undrafted(scorer: Scorer) -> Iterator[None]:
    """As with VLSCORE_SPECULATION=false, but on the same weights and cached pictures."""
    with mock.patch.object(scorer.engine, "_tokenizer", None):
        yield


def _decode_seconds(reply: Results) -> float:
    return (reply["timings"]["total_ms"] - reply["timings"]["first_token_ms"]) / 1000


def pages(folder: Path, every: int) -> Results:
    """A page at a time, with drafts and then without. The two answers must be equal."""
    rows = []
    with Scorer(GRANITE) as scorer:
        for file in sorted(folder.glob("*.pdf")):
            for number in range(1, len(pdfium.PdfDocument(file)) + 1, every):
                body = {"file": b64(file.read_bytes()), "convert": "markdown", "pages": number}
                [on] = scorer(**body, **PATIENT)["pages"]
                with undrafted(scorer):
                    [off] = scorer(**body, **PATIENT)["pages"]
                assert on["result"] == off["result"]
                counts = on["usage"]["completion_tokens"], on["usage"]["draft_tokens_accepted"]
                rows.append((*counts, _decode_seconds(on), _decode_seconds(off)))
                print(file.name, number, on["finish_reason"], *rows[-1], flush=True)
    tokens, accepted, seconds_on, seconds_off = np.array(rows).T
    return {
        "pages": len(rows),
        "tokens a step": tokens.sum() / (tokens - accepted).sum(),
        "median page's tokens a step": np.median(tokens / (tokens - accepted)),
        "times as fast": seconds_off.sum() / seconds_on.sum(),
        "median page's times as fast": np.median(seconds_off / seconds_on),
    }


def verifying(scorer: Scorer) -> Results:
    """A forward pass with a draft of so many tokens, over one with none, after a page's context."""
    use_threads(scorer.service.threads)
    decoder = scorer.engine.model.decoder
    kv_cache = decoder.new_kv_cache()

    def forward(count: int, num_logits: int) -> float:
        ids = np.arange(kv_cache.length, kv_cache.length + count)
        began = time.perf_counter()
        decoder.forward([ForwardInput(kv_cache, ids, np.tile(ids, (3, 1)), num_logits)])
        kv_cache.truncate(CONTEXT)
        return time.perf_counter() - began

    forward(CONTEXT, 0)
    drafts = 0, 1, 2, 3, 5, 7, 11
    times = np.array([[forward(1 + size, 1 + size) for size in drafts] for _ in range(15)])
    ratios = np.median(times / times[:, :1], axis=0).round(2).tolist()
    return {"plain (ms)": 1000 * np.median(times[:, 0]), **dict(zip(drafts, ratios, strict=True))}


def missing(scorer: Scorer, file: Path) -> Results:
    """Sampled from random weights, so that no draft comes true. Short answers learn that least."""
    body = {"file": b64(file.read_bytes()), "pages": 1, "max_image_tokens": 16}
    body |= {"temperature": 1, "max_new_tokens": 32}
    ratios = []
    for seed in range(9):
        on = scorer(**body, seed=seed)
        with undrafted(scorer):
            ratios.append(_decode_seconds(on) / _decode_seconds(scorer(**body, seed=seed)))
        assert not on["usage"]["draft_tokens_accepted"]
    return {"time over that with no drafts": median(ratios)}


def whole_page(scorer: Scorer, file: Path) -> Results:
    """Random weights cannot read, so their answer is scripted: the `.md` beside the PDF."""
    body = {"file": b64(file.read_bytes()), "pages": 1, "max_new_tokens": PAGE_TOKENS} | PATIENT
    with writing(scorer, file.with_suffix(".md").read_text()):
        on = scorer(**body)
        with undrafted(scorer):
            off = scorer(**body)
    return {
        "usage": on["usage"],
        "first token (s)": on["timings"]["first_token_ms"] / 1000,
        "decode with drafts (s)": _decode_seconds(on),
        "decode without (s)": _decode_seconds(off),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of PDFs; the first needs a .md of its text")
    parser.add_argument("--only", choices=["granite", "2B"])
    parser.add_argument("--every", type=int, default=1, help="take every nth page")
    options = parser.parse_args()
    if options.only != "2B":
        print("pages", json.dumps(pages(options.folder, options.every), indent=1), flush=True)
    if options.only != "granite":
        first = min(options.folder.glob("*.pdf"))
        with Scorer(qwen3_vl_2b()) as seeded:
            print("verifying", json.dumps(verifying(seeded)), flush=True)
            print("missing", json.dumps(missing(seeded, first)), flush=True)
            print("whole page", json.dumps(whole_page(seeded, first)), flush=True)
