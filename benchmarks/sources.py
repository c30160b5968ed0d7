"""Do known values get a source, and does a source tell a model's right values from its wrong ones?

    python -m benchmarks.sources invoices/ invoices.csv [--results invoices.jsonl] [--draw FOLDER]

It loads no model. Whether a box is the right one takes a look at what `--draw` saves.
`benchmarks.text_layer` has the time that the search takes.
"""

import argparse
from collections import Counter
from pathlib import Path

import pypdfium2 as pdfium
from PIL import ImageDraw

from processing.pdf.page_reading import read_page
from vlscore.batch.results import Row, read_results
from vlscore.contract.review import doubts
from vlscore.evaluation.columns import schema_for
from vlscore.evaluation.scores import evaluate
from vlscore.evaluation.truth import Truth, read_truth
from vlscore.extraction.places import PageNumber
from vlscore.extraction.sources import SourceFinder

SCALE = 2  # pixels a point


def find_known_values(folder: Path, truth: Truth, drawings: Path | None) -> None:
    kinds, found = schema_for(truth)["properties"], 0
    for name, facts in truth.items():
        known = {fact.column: fact.text for fact in facts}
        file = (folder / name).read_bytes()
        document = pdfium.PdfDocument(file)
        numbers = range(1, len(document) + 1)
        pages = {PageNumber(0, n): read_page(file, name, n, 10**8) for n in numbers}
        data = {k: float(v) if kinds[k]["type"] == "number" else v for k, v in known.items()}
        sources = SourceFinder(pages).find(data)
        found += len(sources)
        for key in (key for key in data if f"/{key}" not in sources):
            print(f"{name}: no source for {key}, {data[key]!r}")
        for number in numbers if drawings else ():
            image = document[number - 1].render(scale=SCALE).to_pil()
            for box in (each["box"] for each in sources.values() if each["page"] == number):
                ImageDraw.Draw(image).rectangle([SCALE * edge for edge in box], outline="red")
            drawings.mkdir(parents=True, exist_ok=True)
            image.save(drawings / f"{Path(name).stem}-{number}.png")
    print(f"{found} of {sum(map(len, truth.values()))} known values have a source.")


def weigh_the_signs(rows: list[Row], truth: Truth) -> None:
    [run], replies = evaluate({"results": rows}, truth, None), {row.file: row.reply for row in rows}
    counts = {}
    for each in (each for each in run.judged if each.value is not None):
        reply, pointer = replies[each.file], f"/{each.field}"
        signs = {
            "all": True,
            "no source": pointer not in reply.sources,
            "confidence below 0.9": each.confidence < 0.9,
            "marked by `export`": any(pointer in doubt.pointers for doubt in doubts(reply, 0.9)),
        }
        for sign, holds in signs.items():
            counts.setdefault(sign, Counter())[each.verdict == "right"] += holds
    print("\n| values | wrong | right |\n|---|---|---|")
    for sign, count in counts.items():
        print(f"| {sign} | {count[False]} | {count[True]} |")
    failed = sum(bool(row.reply.failed_checks) for row in rows)
    empty = sum(each.value is None for each in run.judged)
    print(f"\n{empty} more values are null. {failed} of {len(rows)} files fail a check.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of PDFs")
    parser.add_argument("truth", type=Path)
    parser.add_argument("--results", type=Path, help="of `vlscore batch` on that folder")
    parser.add_argument("--draw", type=Path, help="a folder for the pages with their boxes")
    options = parser.parse_args()
    truth = read_truth(options.truth)
    find_known_values(options.folder, truth, options.draw)
    if options.results:
        weigh_the_signs(read_results(options.results), truth)


if __name__ == "__main__":
    main()
