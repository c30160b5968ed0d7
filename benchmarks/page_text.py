"""An extraction's first token with the page's text and without, at the 2B's size.

    python -m benchmarks.page_text invoices/ [--quick]

Each way is timed on every file's first page, in turn with the default of the last release that
showed no text. Caches are off, and the time includes reading the words.
"""

import argparse
import os
from pathlib import Path
from statistics import median

from tests.support.pictures import b64

from .checkpoint import photo
from .clients import timed, vlscore
from .quick import model

BEFORE = "25cdc8b"
WAYS = {
    "picture alone": {"page_text": False},
    "picture with text": {},
    "picture of 256 tokens with text": {"max_image_tokens": 256},
}
# Not a preset, whose schema is another in each release.
FIELDS = {name: {"type": "string"} for name in ("vendor", "invoice_number", "date", "total")}
BODY = {"schema": {"type": "object", "properties": FIELDS}, "pages": 1, "max_new_tokens": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path, help="or folders of them")
    parser.add_argument("--quick", action="store_true", help="try it out on a tiny model")
    paths = parser.parse_args().files
    files = [
        file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    options = {"cache_mb": 0, "model": model()}
    ocr = os.environ.pop("VLSCORE_OCR_MODEL", "")  # that release refuses a setting that it lacks
    with vlscore(commit=BEFORE, **options) as before, vlscore(ocr_model=ocr, **options) as now:
        ways = {BEFORE: (before, {})} | {name: (now, fields) for name, fields in WAYS.items()}
        for server in before, now:  # the first run is slow
            timed(server, BODY | {"file": photo(0)})
        runs = {name: [] for name in ways}
        for file in files:
            for name, (server, fields) in ways.items():
                _, reply = timed(server, BODY | fields | {"file": b64(file.read_bytes())})
                assert "page_text_left_out" not in str(reply["warnings"]), reply
                seconds = reply["timings"]["first_token_ms"] / 1000
                runs[name].append((seconds, reply["usage"]["prompt_tokens"]))
                print(f"{file.name}, {name}: {seconds:.2f} s", flush=True)
    print(f"\n| medians | prompt tokens | first token | times as quick as {BEFORE} |")
    print("|---|---|---|---|")
    for name, own in runs.items():
        seconds, tokens = map(median, zip(*own, strict=True))
        ratio = median(old[0] / new[0] for old, new in zip(runs[BEFORE], own, strict=True))
        print(f"| {name} | {tokens:,.0f} | {seconds:.1f} s | {ratio:.2f} |")


if __name__ == "__main__":
    main()
