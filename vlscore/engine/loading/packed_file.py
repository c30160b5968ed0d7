"""The file of a model's packed matrices: a line of JSON that lists them, and then their bytes.

Each is listed by its name, its size, and a checksum of its bytes, its name and the file's key.
"""

import json
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from pydantic import PositiveInt, TypeAdapter
from xxhash import xxh3_128

from ...kernels.matrix import Bytes
from .huge_pages import Arena

_LISTING = TypeAdapter(list[tuple[str, PositiveInt, str]])
_LONGEST_LISTING = 2**24
_BYTES_A_READ = 2**26  # few reads, as after each the thread must win back the GIL


def write(stream: BinaryIO, key: str, arrays: Mapping[str, Bytes]) -> None:
    listing = []
    for name, array in arrays.items():
        checksum = xxh3_128(f"{key} {name}".encode())
        checksum.update(array.data)
        listing.append((name, len(array), checksum.hexdigest()))
    stream.write(json.dumps(listing).encode() + b"\n")
    for array in arrays.values():
        stream.write(array.data)


def read(file: Path, key: str, threads: int) -> dict[str, Bytes]:
    """Every array, or a ValueError if any part of the file is not as it was written.

    They are read in, since a mapped file gets no huge pages, and could change beneath the model.
    """
    with file.open("rb") as stream:
        listing = _LISTING.validate_json(stream.readline(_LONGEST_LISTING))
        *starts, end = accumulate((size for _, size, _ in listing), initial=stream.tell())
        if end != os.fstat(stream.fileno()).st_size:
            raise ValueError("the file has the wrong length")
        arena = Arena()
        arrays = {name: arena.zeros(size) for name, size, _ in listing}

        def fill(name: str, start: int) -> str:
            checksum = xxh3_128(f"{key} {name}".encode())
            for at in range(0, len(arrays[name]), _BYTES_A_READ):
                part = arrays[name][at : at + _BYTES_A_READ].data
                os.preadv(stream.fileno(), [part], start + at)
                checksum.update(part)
            return checksum.hexdigest()

        with ThreadPoolExecutor(threads) as pool:
            found = list(pool.map(fill, arrays, starts))
    if found != [checksum for _, _, checksum in listing]:
        raise ValueError("a checksum differs")
    return arrays
