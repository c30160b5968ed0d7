"""Telling one set of weight files from another, without reading them whole."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

_SAMPLES = 1024


def sampled_digest(files: Iterable[Path]) -> str:
    """A digest of a megabyte from all over each file. It is the same wherever the files lie."""
    digest = hashlib.sha256()
    for file in files:
        size = file.stat().st_size
        with file.open("rb") as stream:
            for sample in range(_SAMPLES):
                stream.seek(size * sample // _SAMPLES)
                digest.update(stream.read(1024))
    return digest.hexdigest()


def stamps(files: Iterable[Path]) -> list[tuple[int, int, int, int]]:
    """What any write to the files changes. A program can set back an mtime, but not a ctime."""
    stats = (file.stat() for file in files)
    return [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
