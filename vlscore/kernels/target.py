"""The CPU that the kernels are compiled for, and how they are compiled."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.codegen import get_host_cpu_features

Kernel = Any  # Numba types it, from the values that it is called with

# Lanes in a register: (rows, columns) of a tile whose int32 sums fill the register file.
# Arm's registers are half as wide as AVX2's and twice as many, so it takes the same tile.
TILES = {16: (12, 32), 8: (6, 16)}

# TBB is slower to wake, and shares no threads with torch.
_config: Any = numba.config
_config.THREADING_LAYER_PRIORITY = ["omp", "workqueue", "tbb"]


def _has(feature: str) -> bool:
    features = _config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()  # less those that NUMBA_ENABLE_AVX=0 turns off
    return f"+{feature}" in features.split(",")


def _lanes() -> int:
    forced = os.environ.get("VLSCORE_VECTOR_LANES", "")
    if forced in map(str, TILES):
        return int(forced)
    return 16 if _has("avx512bw") else 8


LANES = _lanes()
ROWS, PANEL = TILES[LANES]
TILE_SIZE = ROWS * PANEL
# Pairs of inputs in one iteration of the int16 microkernel. Two halve AVX2's cost of counting and
# prefetching. More spill registers, and with VNNI even two make LLVM split `vpdpwssd`.
UNROLL = 2 if LANES == 8 and _has("avx2") and not _has("avxvnni") else 1
# For int8 operands: the instruction, and the lanes of the widest register that has it.
HAS_VNNI = _has("avx512vnni") or _has("avxvnni")
HAS_AVX2 = _has("avx2")
BYTE_LANES = LANES if _has("avx512vnni" if HAS_VNNI else "avx512bw") else 8
BLOCK = 64  # rows of activations are padded with zeros to a multiple of this


def source_digest(*folders: Path) -> str:
    """A digest of the code and the data in some of our packages."""
    files = [file for folder in folders for file in sorted(folder.rglob("[!.]*.*"))]
    sources = [file.read_bytes() for file in files if file.parent.name != "__pycache__"]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


SOURCE_DIGEST = source_digest(Path(__file__).parent)
_HOME = _config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
CACHE_ROOT = Path(_HOME, "vlscore").absolute()  # of all that one start keeps for the next


def _cache_folder() -> Path | None:
    """A folder named for all of the kernels' source, or None if none can be written.

    Numba checks only a function's own file, and would keep code inlined from an edited one.
    """
    name = f"{SOURCE_DIGEST}-{LANES}"
    with suppress(OSError):
        (CACHE_ROOT / name).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=CACHE_ROOT / name).close()
        return CACHE_ROOT / name
    with suppress(OSError):
        private = tempfile.mkdtemp(prefix="vlscore-")  # cached code runs, so nobody else may write
        atexit.register(shutil.rmtree, private, ignore_errors=True)
        return Path(private, CACHE_ROOT.name, name)
    return None


CACHE = _cache_folder()


@contextmanager
def _in_our_cache() -> Iterator[None]:
    previous, _config.CACHE_DIR = _config.CACHE_DIR, str(CACHE or "")
    try:
        yield
    finally:
        _config.CACHE_DIR = previous


def kernel(function: Kernel) -> Kernel:
    """Compile an entry point, which Python calls without the GIL."""
    with _in_our_cache():
        return numba.njit(nogil=True, cache=bool(CACHE), error_model="numpy")(function)


def callback(function: Kernel, signature: Any) -> Kernel:
    """Compile, at once, a function that kernels call by its address. It cannot raise."""
    with _in_our_cache():
        return numba.cfunc(signature, cache=bool(CACHE), error_model="numpy")(function)


def routine(function: Kernel, **options: Any) -> Kernel:
    """Compile a function that only other kernels call.

    Never pass `fastmath`: LLVM would then order a float sum differently for each model of CPU.
    """
    return numba.njit(
        no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", **options
    )(function)


def inlined(function: Kernel) -> Kernel:
    """A routine whose blocks must stay in its caller's registers."""
    return routine(function, forceinline=True)


def threaded(function: Kernel) -> Kernel:
    """A routine whose `prange` loop runs on every thread."""
    return routine(function, parallel=True)


def use_threads(count: int) -> None:
    """Set the kernels' thread count. It belongs to the calling thread."""
    numba.set_num_threads(min(count, _config.NUMBA_NUM_THREADS))
