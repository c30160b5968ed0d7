"""Replacing a file in one step, so that neither a kill nor a full disk leaves a part of it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, content: bytes) -> Iterator[Path]:
    """Write `content` beside `path`, and move it into place if the block ends without an error."""
    path = path.resolve()  # a link stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    fresh = path.with_name(f".vlscore-{secrets.token_hex(8)}")
    try:
        with fresh.open("xb") as file:
            with suppress(OSError):  # there may be no old file, and some disks have no modes
                shutil.copymode(path, fresh)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield fresh
        fresh.replace(path)
    finally:
        fresh.unlink(missing_ok=True)
