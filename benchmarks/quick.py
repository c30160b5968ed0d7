"""`--quick`, which tries a benchmark out on a tiny model."""

import sys
from pathlib import Path

from tests.support import checkpoints

from .checkpoint import WORK, qwen3_vl_2b

QUICK = "--quick" in sys.argv


def tiny() -> Path:
    if not (folder := WORK / "Qwen3-VL-tiny").exists():
        checkpoints.make("qwen3-vl", folder)
    return folder


def model() -> Path:
    return tiny() if QUICK else qwen3_vl_2b()
