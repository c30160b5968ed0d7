"""The cache of packed weights on disk, which saves every start but the first from packing them."""

import fcntl
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import plugins
import processing

from ...kernels import target
from ...kernels.matmul import Format
from ...kernels.matrix import Bytes, Matrix
from ..faults import log
from . import packed_file
from .checkpoint import weight_files
from .huge_pages import Arena
from .identity import sampled_digest, stamps
from .recipes import Recipe

_ENGINE = Path(__file__).parents[1]
_FAMILIES = Path(plugins.__file__).with_name("families")  # they say which stored tensor is which
_PACKING_CODE = target.SOURCE_DIGEST + target.source_digest(
    _ENGINE / "loading", _ENGINE / "runners", _FAMILIES
)
# Calibration also depends on all that turns its samples into tokens and pixels, and runs them.
_SAMPLES_CODE = Path(plugins.__file__).parent, Path(processing.__file__).parent
_SAMPLES_LIBRARIES = "numpy", "pillow", "tokenizers", "torch", "transformers"
_PROCESSOR_SUFFIXES = ".jinja", ".json", ".model", ".py", ".txt"
_ENTRIES = f"{'[0-9a-f]' * 32}.packed"  # the folder may hold a user's own files too
_KEPT_FREE_BYTES = 2**30  # of the disk
_MOST_READERS = 8


class CacheFolder(NamedTuple):
    """Where packed weights are kept, a file for each model and recipe, and how much of them."""

    path: Path
    most_bytes: int

    def entry(self, key: str) -> Path:
        return self.path / f"{key}.packed"

    def add(self, key: str, arrays: dict[str, Bytes]) -> None:
        """Write an entry, whole or not at all, unless another process is writing one."""
        size = sum(map(len, arrays.values()))
        if size > self.most_bytes:
            raise OSError(f"they take {size >> 20:,} MB, which is over VLSCORE_WEIGHTS_CACHE_MB")
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with open(self.path / "packed.lock", "ab", opener=_private) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            partial = self.path / "packed.partial"
            partial.unlink(missing_ok=True)  # left by a writer that was killed
            self.entry(key).unlink(missing_ok=True)
            self._make_room(size)
            try:
                with open(partial, "xb", opener=_private) as stream:
                    packed_file.write(stream, key, arrays)
                # No fsync is needed, as the checksums catch what a power cut leaves.
                partial.replace(self.entry(key))
            finally:
                partial.unlink(missing_ok=True)

    def _make_room(self, size: int) -> None:
        """Delete the entries that were used longest ago, until `size` bytes more fit."""
        stats = {file: file.stat() for file in self.path.glob(_ENTRIES)}
        held = sum(stat.st_size for stat in stats.values())
        room = min(self.most_bytes, held + shutil.disk_usage(self.path).free - _KEPT_FREE_BYTES)
        if size > room:
            raise OSError("the disk is too full")
        for file in sorted(stats, key=lambda file: stats[file].st_mtime_ns):
            if held + size > room:
                file.unlink()
                held -= stats[file].st_size


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class WeightsCache:
    """One model's packed matrices: all from its entry on disk, or else packed now and saved later.

    With no `place`, it reads and saves nothing.
    """

    def __init__(
        self,
        place: CacheFolder | None,
        folder: Path,
        adapter: Path | None,
        recipe: Recipe | None,
        processor_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._place, self._arena = place if recipe else None, Arena()
        self._folder, self._adapter, self._recipe = folder, adapter, recipe
        self._processor_options = dict(processor_options or {})
        self._key, self._loading = "", threading.Lock()
        self._stored: dict[str, Bytes] = {}
        self._used: dict[str, Bytes] = {}

    def load(self, threads: int) -> None:
        """Read the model's entry, if there is a sound one. Only the first call does anything."""
        with self._loading:
            if not self._place or self._key:
                return
            self._identify()
            file = self._place.entry(self._key)
            try:
                self._stored = packed_file.read(file, self._key, min(threads, _MOST_READERS))
                os.utime(file)  # marks it as used
            except ValueError:
                log.warning("%s is damaged, so the weights are packed again.", file)
            except OSError:  # there is none, or it can only be read
                pass

    def _identify(self) -> None:
        """Make the key, from all that the packed bytes depend on."""
        tuning = filter(Path.is_file, self._adapter.glob("adapter_*")) if self._adapter else ()
        self._sources = [self._folder / "config.json", *weight_files(self._folder), *sorted(tuning)]
        self._stamps = stamps(self._sources)
        facts = (
            self._stamps,
            sampled_digest(self._sources),  # for a file system that keeps no true ctime
            [getattr(part, "name", part) for part in self._recipe or ()],
            target.LANES,
            _PACKING_CODE,
            self._calibration_facts() if self._recipe and self._recipe.is_calibrated else None,
        )
        self._key = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]

    def _calibration_facts(self) -> tuple[object, ...]:
        """What shapes the samples on their way to the model. They are themselves packing code."""
        files = [*self._folder.iterdir(), *(self._adapter.glob("*.jinja") if self._adapter else ())]
        read = sorted(f for f in files if f.suffix in _PROCESSOR_SUFFIXES and f.is_file())
        return (
            [hashlib.sha256(file.read_bytes()).digest() for file in read],
            self._processor_options,
            target.source_digest(*_SAMPLES_CODE),
            [version(library) for library in _SAMPLES_LIBRARIES],
        )

    def matrix(
        self, name: str, outputs: int, inputs: int, format: Format, pack: Callable[[Matrix], None]
    ) -> Matrix:
        """The stored matrix of that name, or else a new one that `pack` has filled."""
        name = f"{name} {outputs}x{inputs} {format.name}"
        matrix = Matrix(outputs, inputs, format, self._stored.get(name), self._arena.zeros)
        if name not in self._stored:
            pack(matrix)
        self._used[name] = matrix.data
        return matrix

    @property
    def has_entry(self) -> bool:
        return bool(self._stored)

    @property
    def is_hit(self) -> bool:
        """Whether every matrix so far came from the disk."""
        return self.has_entry and self._used.keys() <= self._stored.keys()

    def save(self) -> None:
        """Keep the matrices as they now are for the next start. A failure is only logged."""
        if not self._place or self.is_hit:
            return
        try:
            if stamps(self._sources) == self._stamps:  # or they were packed from a mix of files
                self._place.add(self._key, self._used)
        except OSError as error:
            log.info("The packed weights are not kept in %s: %s", self._place.path, error)
