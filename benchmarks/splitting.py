"""How often a file of several documents is split at the right pages. It loads no VLM.

    python -m benchmarks.splitting FOLDER... --ocr-model DIR --cache DIR [--half development]

Each PDF or picture in the folders is one document. Files are made by joining them at random, with
their own text and as scans: drawn at 150 dots an inch, skewed, blurred, noisy and read by OCR.
"""

import argparse
import io
import random
from collections.abc import Callable
from functools import cache
from itertools import accumulate, chain, permutations
from operator import eq, ne
from pathlib import Path

import numpy as np
import pypdfium2
from PIL import Image, ImageFilter, ImageOps
from pydantic import TypeAdapter

from processing.layout import lay_out
from processing.ocr.reading import Ocr
from processing.ocr.weights import find_weights
from processing.page import Page
from processing.pdf.page_reading import read_page
from vlscore.invoices.page_cues import Cues, cues_of
from vlscore.invoices.splitting import split, verdict

DPI, MAX_PIXELS = 150, 10**8
A4 = 595, 842
KINDS = ".pdf", ".jpg", ".png"
HALVES = "development", "held-out"  # every other file of each folder, by name
FILES = 500  # of two to five documents
PAGES = TypeAdapter(list[Page])


def scanned(image: Image.Image, seed: str) -> Image.Image:
    """The picture on an A4 sheet, as a cheap scanner gives it."""
    chance, size = random.Random(seed), [round(side * DPI / 72) for side in A4]
    sheet = ImageOps.pad(image.convert("L"), size, color=255)
    sheet = sheet.rotate(chance.uniform(-2, 2), Image.Resampling.BICUBIC, fillcolor=255)
    noise = np.random.default_rng(chance.getrandbits(32)).normal(-10, 8, sheet.size[::-1])
    grey = np.asarray(sheet.filter(ImageFilter.GaussianBlur(0.5))) + noise
    Image.fromarray(grey.clip(0, 255).astype("uint8")).save(
        file := io.BytesIO(), "JPEG", quality=60
    )
    return Image.open(file).convert("RGB")


def by_ocr(path: Path, ocr: Ocr) -> list[Page]:
    if path.suffix == ".pdf":
        images = [page.render(DPI / 72).to_pil() for page in pypdfium2.PdfDocument(path)]
    else:
        images = [Image.open(path)]
    scans = (scanned(image, f"{path.name} {number}") for number, image in enumerate(images))
    return [lay_out(ocr.read(scan, A4, []), A4, "ocr") for scan in scans]


def by_text(path: Path) -> list[Page]:
    numbers = range(1, len(pypdfium2.PdfDocument(path)) + 1)
    return [read_page(path.read_bytes(), path.name, number, MAX_PIXELS) for number in numbers]


def cached(path: Path, cache: Path, ocr: Callable[[], Ocr]) -> list[Page]:
    if not (saved := cache / f"{path.name}.json").exists():
        saved.write_bytes(PAGES.dump_json(by_ocr(path, ocr())))
    return PAGES.validate_json(saved.read_bytes())


def starts(documents: list[list[Cues]]) -> tuple[set[int], set[int]]:
    """The pages at which the joined documents begin, and those at which they are found to."""
    true = set(accumulate(map(len, documents[:-1])))
    return true, {pages.start for pages in split(chain(*documents))} - {0}


def report(name: str, documents: dict[str, list[Cues]], show: bool) -> None:
    cut = [name for name, pages in documents.items() if len(split(pages)) > 1]
    long = sum(len(pages) > 1 for pages in documents.values())
    doubted = sum(
        not all(verdict(pages[:at], pages[at]).is_sure for at in range(1, len(pages)))
        for pages in documents.values()
    )
    pairs = list(permutations(documents, 2))
    wrong = [pair for pair in pairs if ne(*starts([documents[each] for each in pair]))]
    silent = [(a, b) for a, b in wrong if verdict(documents[a], documents[b][0]).is_sure]
    chance, right = random.Random(0), 0
    for _ in range(FILES):
        right += eq(*starts(chance.sample(list(documents.values()), chance.randint(2, 5))))
    print(
        f"| {name} | {len(cut)} of {long} | {doubted} | {len(pairs) - len(wrong)} of {len(pairs)} "
        f"| {len(silent)} | {right} of {FILES} |"
    )
    for each in [*cut, *wrong] if show else ():
        print("  wrong:", each)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--ocr-model", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True, help="for the scans' words")
    parser.add_argument("--half", choices=HALVES, help="only this half, with each wrong split")
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    ocr = cache(lambda: Ocr(find_weights(options.ocr_model), 1))
    folders = [
        sorted(p for p in folder.iterdir() if p.suffix in KINDS) for folder in options.folders
    ]

    print("| documents | long ones cut | doubted | pairs right | wrong, unwarned | files right |")
    print("|---|---|---|---|---|---|")
    for half in [options.half] if options.half else HALVES:
        paths = [path for folder in folders for path in folder[HALVES.index(half) :: 2]]
        texts = {path.name: by_text(path) for path in paths if path.suffix == ".pdf"}
        scans = {path.name: cached(path, options.cache, ocr) for path in paths}
        for kind, documents in ("own text", texts), ("scans", scans):
            cues = {name: list(map(cues_of, pages)) for name, pages in documents.items()}
            report(f"{half}, {kind}: {len(cues)}", cues, show=bool(options.half))


if __name__ == "__main__":
    main()
