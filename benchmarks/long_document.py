"""Time and peak memory of `convert` against a document's length, on a tiny seeded model.

    python -m benchmarks.long_document [PAGES...]

The model is tiny so that whatever grows with the document is not hidden behind it. Each length
runs in a process of its own, on a scanned PDF whose pages all differ.
"""

import json
import math
import multiprocessing
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from tests.support import checkpoints
from tests.support.pictures import invoice, pdf
from vlscore.contract.request import Upload
from vlscore.contract.settings import MB, Settings
from vlscore.service.service import Service
from vlscore.wire.scoring import ScoringRequest

_FIELDS = {"convert": "markdown", "max_image_tokens": 256, "max_new_tokens": 64}


def _use() -> tuple[int, float]:
    """The bytes and the CPU seconds of this process and its workers."""
    memory, seconds = 0, 0.0
    for process in psutil.Process(), *psutil.Process().children():
        with suppress(psutil.Error):
            memory += process.memory_info().rss
            seconds += sum(process.cpu_times()[:4])
    return memory, seconds


def _measure(model: Path, document: Path) -> dict[str, float]:
    settings = Settings(model=str(model))
    service, done, samples = Service(settings), threading.Event(), []
    fields = ScoringRequest.read(_FIELDS | {"stop_on_repetition": False}, settings)
    request = fields.internal([Upload(document.read_bytes(), "file")], settings)

    def watch() -> None:
        while not done.wait(0.1):
            samples.append(_use()[0])

    threading.Thread(target=watch, daemon=True).start()
    began, (resting, cpu) = time.monotonic(), _use()
    paging = service.answer(replace(request, deadline_ms=math.inf)).paging
    seconds, cpu = time.monotonic() - began, _use()[1] - cpu
    done.set()
    service.close()
    assert paging
    return {
        "pages": sum(bool(page.answers()) for page in paging.pages),
        "file_mb": round(document.stat().st_size / MB, 1),
        "seconds": round(seconds, 1),
        "cpu_seconds": round(cpu, 1),
        "resting_mb": resting // MB,
        "peak_mb": max(samples) // MB,
    }


def main(*lengths: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, document = Path(folder, "model"), Path(folder, "document.pdf")
        checkpoints.make("qwen3-vl", model)
        for length in lengths or (30, 300):
            document.write_bytes(pdf(*(invoice(str(number)) for number in range(length))))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                print(json.dumps(fresh.submit(_measure, model, document).result()), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
