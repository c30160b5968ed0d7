"""A checkpoint and its adapter, matched to a model's tensors by name."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from plugins.base import Plugin
from processing.errors import StartupError

from ...kernels.matrix import Matrix, Norm, padded
from .checkpoint import list_tensors, renamed, some_of, weight_files
from .lora import Adapter

HEAD = "lm_head.weight"
_NUMBERS_A_READ = 2**21
_MOST_READERS = 8


class Weights:
    def __init__(
        self, model: Any, plugin: Plugin, folder: Path, adapter: Path | None, threads: int
    ) -> None:
        self._threads = min(threads, _MOST_READERS)
        self.shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
        self.unread = set(self.shapes)
        self.embedding = f"{plugin.decoder}.embed_tokens.weight"
        self._adapter = Adapter(adapter, self.shapes, plugin.renames) if adapter else None
        stored = list_tensors(weight_files(folder))
        self._stored = {renamed(key, plugin.renames): tensor for key, tensor in stored.items()}

        configs = model.config, model.config.get_text_config()
        tied = any(getattr(config, "tie_word_embeddings", False) for config in configs)
        self.head_is_embedding = (
            tied and HEAD not in self._stored and self.embedding in self._stored
        )
        if self.head_is_embedding:
            self._stored[HEAD] = self._stored[self.embedding]
        if self._adapter:
            self._stored |= self._adapter.replacements
            self.head_is_embedding &= not any(map(self._adapter.changes, (HEAD, self.embedding)))
        optional = getattr(model, "_keys_to_ignore_on_load_unexpected", None) or ()
        self._check([*plugin.unused, *optional, r"\.(inv_freq|position_ids)$"])

    def _check(self, unused: list[str]) -> None:
        extra = self._stored.keys() - self.shapes.keys()
        faults = {
            "lack": self.shapes.keys() - self._stored.keys(),
            "have the unexpected": {n for n in extra if not re.search("|".join(unused), n)},
            "have the wrong shape for": {
                name
                for name in self.shapes.keys() & self._stored.keys()
                if self._stored[name].shape != self.shapes[name] and not self._transposed(name)
            },
        }
        if found := [f"{fault} {some_of(names)}" for fault, names in faults.items() if names]:
            raise StartupError(
                f"The weights do not match config.json: they {', and '.join(found)}. Register the "
                "files of one model together; merge a fine-tune fully, or keep its adapter apart."
            )

    def _transposed(self, name: str) -> bool:
        """Experts were published with their last two axes swapped."""
        stored, wanted = self._stored[name].shape, self.shapes[name]
        return ".experts." in name and stored != wanted and stored == (wanted[0], *wanted[:0:-1])

    def read(self, name: str, rows: slice | None = None) -> torch.Tensor:
        self.unread.discard(name)
        tensor = self._stored[name].read(rows)
        if self._transposed(name):
            tensor = tensor.mT.contiguous()
        return self._adapter.merge(name, tensor, rows) if self._adapter else tensor

    def matrix(self, *modules: str, whole_groups: bool = False) -> Matrix:
        """Linear layers that share an input, as one. With `whole_groups`, each starts a group."""
        shapes = [self.shapes[f"{module}.weight"] for module in modules]
        heights = [padded(rows) if whole_groups else rows for rows, _ in shapes]
        matrix, first = Matrix(sum(heights), shapes[0][1]), 0
        step = max(1, _NUMBERS_A_READ // matrix.inputs)

        def fill(name: str, rows: slice, at: int) -> None:
            matrix.set_rows(at, self.read(name, rows).numpy())

        with ThreadPoolExecutor(self._threads) as pool:
            fills = []
            for module, (rows, _), height in zip(modules, shapes, heights, strict=True):
                for start in range(0, rows, step):
                    part = slice(start, min(start + step, rows))
                    fills.append(pool.submit(fill, f"{module}.weight", part, first + start))
                if f"{module}.bias" in self.shapes:
                    matrix.set_bias(first, self.read(f"{module}.bias").numpy())
                first += height
            for done in fills:
                done.result()
        return matrix

    def norm(self, module: str, eps: float) -> Norm:
        shifts = self.read(f"{module}.bias").numpy() if f"{module}.bias" in self.shapes else None
        return Norm.of(self.read(f"{module}.weight").numpy(), shifts, eps)
