"""OCR's CPU time and peak memory, on a folder of scans and on the worst pictures that are allowed.

    python -m benchmarks.ocr OCR_WEIGHTS scans/

It loads no vision-language model.
"""

import argparse
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from processing.errors import RequestError
from processing.ocr.weights import find_weights
from processing.pages import Pages
from tests.support.scans import saved, scan
from vlscore.contract.request import Request, Upload
from vlscore.contract.settings import MB, Settings
from vlscore.media.allowance import Allowance
from vlscore.media.page_reader import PageReader
from vlscore.media.workers.ocr import OcrWorker
from vlscore.media.workers.pool import Pool
from vlscore.media.workers.reader import FileReader


def drawn() -> dict[str, bytes]:
    prose = "The tide tables for the harbours are printed each spring, and sold for 12.50 a copy."
    noise = np.random.default_rng(0).integers(0, 256, (2339, 1654, 3), np.uint8)
    rows = [(f"Article {n}", f"{n}.25") for n in range(200)]
    return {
        "a page of 50 lines of prose": saved(scan([(prose, "")] * 50, 1050)[0]),
        "a receipt of 200 lines": saved(scan(rows)[0]),
        "a page of noise": saved(Image.fromarray(noise), "BMP"),
        "128 megapixels": saved(scan(rows[:20])[0].convert("L").resize((7600, 16800)), "JPEG"),
    }


def measure(data: bytes, workers: Pool, ocr: OcrWorker) -> tuple[float, int, int]:
    """The OCR worker's CPU seconds and peak MB, and the words that it found."""
    [worker], upload = ocr._pool._idle, Upload(data, "file")
    reader = FileReader(workers, Settings(), Allowance())
    [picture], _ = reader.open_file(upload, Pages(((1, 1),)))
    Path(f"/proc/{worker.process.pid}/clear_refs").write_text("5")  # resets the peak
    before = worker.cpu_seconds()
    try:
        words = len(PageReader(Request([upload], {}, 1, 1), reader, ocr).page(0, picture).words)
    except RequestError:
        words = 0
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
    return worker.cpu_seconds() - before, peak // MB, words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("weights", type=Path)
    parser.add_argument("folder", type=Path, nargs="?")
    options = parser.parse_args()
    workers, ocr = Pool(), OcrWorker(find_weights(options.weights), threads=2)
    print("| picture | CPU time | peak memory | words |\n|---|---|---|---|")
    sets = {name: [data] for name, data in drawn().items()}
    if options.folder:
        sets["the folder's median"] = [file.read_bytes() for file in options.folder.iterdir()]
    for name, files in sets.items():
        runs = [measure(data, workers, ocr) for data in files]
        seconds, peak, words = map(median, zip(*runs, strict=True))
        print(f"| {name} | {seconds:.1f} s | {peak:.0f} MB | {words:.0f} |", flush=True)
    print(f"\nAt rest it holds {ocr._pool._idle[0].memory() // MB} MB.")
    workers.close()
    ocr.close()


if __name__ == "__main__":
    main()
