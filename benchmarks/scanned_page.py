"""What OCR's drafts gain: granite-docling converts a scan of a PDF's page, with OCR and without."""

import argparse
import io
import json
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
import pypdfium2 as pdfium
from PIL import Image

from tests.conftest import Scorer
from tests.support.pictures import b64

from .speculation import GRANITE, PATIENT

DPI, SKEW, NOISE = 150, 0.7, 6  # dots an inch, degrees, and levels of grey
Results = dict[str, Any]


def scanned(file: Path, number: int, seed: int) -> bytes:
    """A page as an office scanner would give it. Each seed has its own noise, so no cache helps."""
    image = pdfium.PdfDocument(file)[number - 1].render(scale=DPI / 72).to_pil().convert("L")
    pixels = np.asarray(image.rotate(SKEW, Image.Resampling.BICUBIC, fillcolor=255))
    grain = np.random.default_rng(seed).normal(8, NOISE, pixels.shape)
    scan = Image.fromarray(np.clip(0.92 * pixels + grain, 0, 255).astype(np.uint8))
    scan.save(saved := io.BytesIO(), "PDF", resolution=DPI)
    return saved.getvalue()


def _cpu_seconds() -> float:
    """Of this process and its workers."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))


def convert(scorer: Scorer, scan: bytes, ocr: bool) -> Results:
    began, cpu_before = time.perf_counter(), _cpu_seconds()
    [page] = scorer(file=b64(scan), convert="markdown", ocr=ocr, **PATIENT)["pages"]
    tokens, drafted = page["usage"]["completion_tokens"], page["usage"]["draft_tokens_accepted"]
    return {
        "seconds": round(time.perf_counter() - began, 1),
        "CPU seconds": round(_cpu_seconds() - cpu_before, 1),
        "first token (s)": round(page["timings"]["first_token_ms"] / 1000, 1),
        "tokens": tokens,
        "tokens a step": round(tokens / (tokens - drafted), 2),
        "cached tokens": page["usage"]["cached_tokens"],
        "warnings": [warning["message"] for warning in page["warnings"]],
    }


def main(file: Path, numbers: list[int], rounds: int, ocr_model: str) -> None:
    pairs = []
    with Scorer(GRANITE, cache_mb=0, ocr_model=ocr_model) as scorer:
        for number in numbers:
            for seed in range(rounds):
                scan = scanned(file, number, seed)
                pairs.append([convert(scorer, scan, ocr) for ocr in (True, False)])
                for name, row in zip(("with OCR", "without"), pairs[-1], strict=True):
                    print(f"page {number} {name}", json.dumps(row), flush=True)
    for measure in "seconds", "CPU seconds":
        ratio = median(without[measure] / with_ocr[measure] for with_ocr, without in pairs)
        print(f"times as fast with OCR, in {measure}: {ratio:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a PDF")
    parser.add_argument("pages", type=int, nargs="*", default=[1])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ocr-model", required=True, help="a folder of OCR weights")
    options = parser.parse_args()
    main(options.file, options.pages, options.rounds, options.ocr_model)
