"""The first token with `skip_blank` and without, at the 2B's size, over a folder of documents."""

import argparse
import json
from pathlib import Path
from statistics import median

from tests.support.pictures import b64
from tests.support.server import Server

from .checkpoint import photo
from .clients import timed, vlscore


def both_ways(server: Server, name: str, file: str, order: int) -> tuple[float, float, float]:
    """The seconds with the whole first page, those with its kept cells, and the share kept."""
    body = {"file": file, "pages": 1, "max_new_tokens": 1}
    runs = {skip: timed(server, body | {"skip_blank": skip}) for skip in (order % 2, 1 - order % 2)}
    (whole, before), (pruned, after) = runs[0], runs[1]
    kept = after["images"][0]["tokens"] / before["images"][0]["tokens"]
    print(f"{name}: {whole:.2f} s, then {pruned:.2f} s with {kept:.0%} kept", flush=True)
    return whole, pruned, kept


def summary(rows: list[tuple[float, float, float]]) -> dict[str, float]:
    whole, pruned, kept = map(median, zip(*rows, strict=True))
    ratio = median(row[0] / row[1] for row in rows)
    return {"whole (s)": whole, "pruned (s)": pruned, "kept": kept, "times as fast": ratio}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    files = sorted(parser.parse_args().folder.iterdir())
    with vlscore(cache_mb=0) as running:
        documents = [
            both_ways(running, f.name, b64(f.read_bytes()), n) for n, f in enumerate(files)
        ]
        photos = [both_ways(running, "photo", photo(n), n) for n in range(6)]
    print(json.dumps({"documents": summary(documents), "photos": summary(photos)}, indent=1))
