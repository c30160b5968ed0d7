"""The time of `vlscore ask` about a small picture, at a first start and at later ones.

This checkout and the last release take turns. The model's own files are in the page cache.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.support.pictures import mosaic
from tests.support.scans import OCR_MODEL

from .checkpoint import WORK, qwen3_vl_2b
from .clients import LAST_RELEASE, source_of

NOTHING, KERNELS, ALL = STARTS = "nothing cached", "only the kernels cached", "all cached"


def ask(commit: str | None, picture: Path, cache: Path) -> float:
    root = source_of(commit)
    variables = {"PYTHONPATH": root, "NUMBA_CACHE_DIR": cache}
    if not commit:  # the release has no OCR
        variables["VLSCORE_OCR_MODEL"] = OCR_MODEL
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    words = "ask", picture, "--model", qwen3_vl_2b(), "--prompt", "What is this?"
    command = [sys.executable, "-m", "vlscore", *map(str, words), "--max-new-tokens", "8"]
    began = time.perf_counter()
    subprocess.run(command, cwd=root, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


def one_round(later_starts: int) -> list[tuple[str, float, float]]:
    """Each kind of start, with our seconds and the release's."""
    times = []
    with TemporaryDirectory(dir=WORK) as scratch:
        picture, ours, theirs = (Path(scratch, name) for name in ("a.png", "ours", "theirs"))
        mosaic(0, (256, 256)).save(picture)
        for start in NOTHING, KERNELS, *[ALL] * later_starts:
            if start == KERNELS:
                shutil.rmtree(ours / "vlscore" / "weights")
            times.append((start, ask(None, picture, ours), ask(LAST_RELEASE, picture, theirs)))
            print("{}: {:.1f} s against {:.1f} s".format(*times[-1]), flush=True)
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--later-starts", type=int, default=3, help="in each round")
    options = parser.parse_args()
    ratios = defaultdict(list)
    for _ in range(options.rounds):
        for kind, our, their in one_round(options.later_starts):
            ratios[kind].append(our / their)
    print(json.dumps({kind: round(median(each), 2) for kind, each in ratios.items()}, indent=1))
