"""The CPU time that a PDF's page takes to read, and that its values take to get their sources.

    python -m benchmarks.text_layer [FILE.pdf ...]

It loads no model. The search is timed on drawn pages of ever more lines, equal and distinct.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from statistics import median

from processing.files import count_pages
from processing.pdf.page_reading import read_page
from tests.support.pdfs import one_page, printed
from vlscore.extraction.places import PageNumber
from vlscore.extraction.sources import SourceFinder

MAX_PIXELS = 10**8
LINES_A_PAGE, LINE_HEIGHT = 100, 7


def time_pages(paths: list[Path]) -> None:
    seconds, flaws = [], Counter()
    for path in paths:
        file = path.read_bytes()
        for number in range(1, count_pages(file, path.name) + 1):
            began = time.process_time()
            flaws[read_page(file, path.name, number, MAX_PIXELS).flaw or "sound"] += 1
            seconds.append(time.process_time() - began)
    print(f"{len(seconds)} pages: a median of {median(seconds):.2f} s, at most {max(seconds):.2f}")
    for flaw, count in flaws.most_common():
        print(f"{count:5} {flaw}")


def drawn(items: list[list]) -> bytes:
    content = "".join(
        printed(f"{cell:.2f}" if column > 1 else cell, 40 + 100 * column, 800 - LINE_HEIGHT * n, 5)
        for n, item in enumerate(items)
        for column, cell in enumerate(item)
    )
    return one_page(content, size=(595, 842))


def time_sources(items: list[list]) -> str:
    """The seconds, and how many values have a source on their own line."""
    files = (drawn(items[at : at + LINES_A_PAGE]) for at in range(0, len(items), LINES_A_PAGE))
    pages = {PageNumber(0, n): read_page(file, "", 1, MAX_PIXELS) for n, file in enumerate(files)}
    began = time.process_time()
    sources = SourceFinder(pages).find(items)
    seconds = time.process_time() - began
    right = sum(
        divmod(int(pointer.split("/")[1]), LINES_A_PAGE)
        == (source["page"], round((source["box"][3] - 43) / LINE_HEIGHT))
        for pointer, source in sources.items()
    )
    return f"{seconds:.2f} s, {right} of {sum(map(len, items))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=Path, nargs="*")
    if files := parser.parse_args().files:
        time_pages(files)
    time_sources([["Loads the locales", 1, 2.5]])
    print("\n| lines | equal | distinct |\n|---|---|---|")
    for count in 100, 400, 1600:
        equal = [["Widget", 1, 10.5, 10.5]] * count
        distinct = [[f"Widget {n}", 2, n + 0.25, 2 * n + 0.5] for n in range(count)]
        print(f"| {count} | {time_sources(equal)} | {time_sources(distinct)} |")


if __name__ == "__main__":
    main()
