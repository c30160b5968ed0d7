"""score.py, with an engine whose thread dies on any step while the file named in KILL exists."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

import score
from score import run  # noqa: F401


def init():
    score.init()
    decoder = score.endpoint.service.engine.model.decoder
    forward = decoder.forward

    def mortal(inputs):
        if os.path.exists(os.environ["KILL"]):
            os.remove(os.environ["KILL"])
            raise SystemExit
        return forward(inputs)

    decoder.forward = mortal
