"""A checkpoint and its adapter, matched to a model's tensors by name."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch

from plugins.base import Plugin
from plugins.decoder_spec import DecoderSpec
from processing.errors import StartupError

from ...kernels.matmul import Format
from ...kernels.matrix import Floats, Matrix, Norm, padded
from .checkpoint import list_tensors, renamed, some_of, weight_files
from .lora import Adapter
from .weights_cache import WeightsCache

_NUMBERS_A_READ = 2**21
_MOST_READERS = 8
_SAMPLED_ROWS = 256


class Weights:
    """Reads a model's tensors by their names, as floats or as packed matrices."""

    def __init__(
        self,
        model: Any,
        plugin: Plugin,
        spec: DecoderSpec,
        folder: Path,
        adapter: Path | None,
        cache: WeightsCache,
        threads: int,
    ) -> None:
        self._cache, self._threads = cache, min(threads, _MOST_READERS)
        self.shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
        self.unread = set(self.shapes)
        # What `matrix` packed rather than took from the cache, with each module's first row.
        self.packed: dict[Matrix, dict[str, int]] = {}
        self.embedding = f"{spec.path}.{spec.names.embedding}.weight"
        self.head, self._experts = f"{spec.names.head}.weight", f".{spec.names.experts}."
        self._adapter = Adapter(adapter, self.shapes, plugin.renames) if adapter else None
        stored = list_tensors(weight_files(folder))
        self._stored = {renamed(key, plugin.renames): tensor for key, tensor in stored.items()}

        configs = model.config, model.config.get_text_config()
        tied = any(getattr(config, "tie_word_embeddings", False) for config in configs)
        self.head_is_embedding = (
            tied and self.head not in self._stored and self.embedding in self._stored
        )
        if self.head_is_embedding:
            self._stored[self.head] = self._stored[self.embedding]
        if self._adapter:
            self._stored |= self._adapter.replacements
            self.head_is_embedding &= not any(
                map(self._adapter.changes, (self.head, self.embedding))
            )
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
        return self._experts in name and stored != wanted and stored == (wanted[0], *wanted[:0:-1])

    def read(self, name: str, rows: slice | None = None) -> torch.Tensor:
        self.unread.discard(name)
        tensor = self._stored[name].read(rows)
        if self._transposed(name):
            tensor = tensor.mT.contiguous()
        return self._adapter.merge(name, tensor, rows) if self._adapter else tensor

    def matrix(self, format: Format, *modules: str, whole_blocks: bool = False) -> Matrix:
        """Linear layers that share an input, as one. With `whole_blocks`, each is padded."""
        shapes = [self.shapes[f"{module}.weight"] for module in modules]
        heights = [padded(rows) if whole_blocks else rows for rows, _ in shapes]
        *starts, outputs = accumulate(heights, initial=0)
        self.unread -= {f"{module}.{part}" for module in modules for part in ("weight", "bias")}
        pack = partial(self._pack, dict(zip(modules, starts, strict=True)))
        return self._cache.matrix("+".join(modules), outputs, shapes[0][1], format, pack)

    def _pack(self, first_rows: dict[str, int], matrix: Matrix) -> None:
        """Fill a matrix with some modules' weights and biases, each from its first row on."""
        heights = {f"{module}.weight": self.shapes[f"{module}.weight"][0] for module in first_rows}
        if matrix.format.is_rotated and heights.keys().isdisjoint((self.head, self.embedding)):
            samples = {name: slice(min(rows, _SAMPLED_ROWS)) for name, rows in heights.items()}
            matrix.equalize([self.read(name, rows).numpy() for name, rows in samples.items()])
        for module, first in first_rows.items():
            if f"{module}.bias" in self.shapes:
                matrix.set_bias(first, self.read(f"{module}.bias").numpy())
        self.packed[matrix] = first_rows
        self.fill(matrix)

    def fill(self, matrix: Matrix, hessian_factors: Floats | None = None) -> None:
        """Round the weights of one of `packed`, by GPTQ if a factorized Hessian is given."""
        step = max(1, _NUMBERS_A_READ // matrix.inputs)

        def fill_part(name: str, rows: slice, at: int) -> None:
            matrix.set_rows(at, self.read(name, rows).numpy(), hessian_factors)

        with ThreadPoolExecutor(self._threads) as pool:
            fills = []
            for module, first in self.packed[matrix].items():
                name = f"{module}.weight"
                height = self.shapes[name][0]
                for start in range(0, height, step):
                    part = slice(start, min(start + step, height))
                    fills.append(pool.submit(fill_part, name, part, first + start))
            for done in fills:
                done.result()

    def experts(self, format: Format, name: str) -> list[Matrix]:
        count, outputs, inputs = self.shapes[name]
        self.unread.discard(name)

        def pack(number: int, matrix: Matrix) -> None:
            matrix.set_rows(0, self.read(name, slice(number, number + 1))[0].numpy())

        return [
            self._cache.matrix(f"{name}.{number}", outputs, inputs, format, partial(pack, number))
            for number in range(count)
        ]

    def read_the_rest(self) -> dict[str, torch.Tensor]:
        """Every tensor that is still unread, in float32."""
        tied = self.head_is_embedding and self.head in self.unread
        floats = {n: self.read(n) for n in sorted(self.unread - ({self.head} if tied else set()))}
        return floats | ({self.head: floats[self.embedding]} if tied else {})

    def norm(self, module: str, eps: float) -> Norm:
        shifts = self.read(f"{module}.bias").numpy() if f"{module}.bias" in self.shapes else None
        return Norm.of(self.read(f"{module}.weight").numpy(), shifts, eps)
