"""A scoring service that runs vision-language models on CPU."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from .clashes import refuse_clashes

if TYPE_CHECKING:
    from processing.errors import RequestError, StartupError, VlscoreError

    from .api.client import Client
    from .api.replies import Document, Extraction, Reply
    from .chunking.chunks import Chunk

# OpenMP reads these as it loads, so they come before torch. By default its threads spin for
# milliseconds at each barrier. On a busy machine that takes the CPU from the very thread that they
# wait for, hundreds of times in each decode step.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("KMP_BLOCKTIME", "30us")  # LLVM's runtime, which conda-forge's torch has

refuse_clashes()

__version__ = "1.0.0"
__all__ = [
    "Chunk",
    "Client",
    "Document",
    "Extraction",
    "Reply",
    "RequestError",
    "StartupError",
    "VlscoreError",
]
_HOMES = {
    "Chunk": ".chunking.chunks",
    "Client": ".api.client",
    **dict.fromkeys(["Document", "Extraction", "Reply"], ".api.replies"),
    **dict.fromkeys(["RequestError", "StartupError", "VlscoreError"], "processing.errors"),
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        """Import a public name when it is first used, so that `import vlscore` is instant."""
        if name not in _HOMES:
            raise AttributeError(f"module 'vlscore' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)
