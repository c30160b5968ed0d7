"""The Llama-style decoder on our kernels. A token's logits have the same bits in any company."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from plugins.prompt import Prompt

from .decoder import Feed, position_ids
from .kernels import decoder as kernel
from .kernels.matrix import NO_NORM, Floats, Matrix, Norm, aligned_zeros, pad_columns, padded
from .kernels.pages import PAGE, Heads, head_bytes
from .kernels.spans import Span, split, supported, table
from .kernels.target import ROWS
from .tower import rotary_turns
from .weights import Weights


@dataclass
class PagedState:
    """A full page never changes, so forks share it."""

    length: int = 0
    pages: list[NDArray[np.int8]] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        return sum(page.nbytes for page in self.pages)

    def usable(self, length: int) -> int:
        return min(length, self.length)

    def fork(self, length: int) -> Self:
        pages = self.pages[: length // PAGE]
        if length % PAGE:
            pages.append(aligned_zeros(self.pages[0].nbytes))
            pages[-1][:] = self.pages[length // PAGE]
        return type(self)(length, pages)


def _heads(decoder: Any) -> Heads:
    config, size = decoder.config, decoder.layers[0].self_attn.head_dim
    keys, eps = config.num_key_value_heads, float(config.rms_norm_eps)
    return Heads(config.num_attention_heads, keys, size, True, size**-0.5, eps)


def can_fuse(decoder: Any) -> bool:
    config = decoder.config
    return (
        config.hidden_act == "silu"
        and set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
        and decoder.rotary_emb.rope_type not in ("dynamic", "longrope")  # these follow the length
        and supported(_heads(decoder))
    )


def _layer(weights: Weights, path: str, eps: float) -> tuple[Matrix | Norm, ...]:
    """In the order of the kernel's columns."""
    attention, mlp = f"{path}.self_attn", f"{path}.mlp"
    normed = f"{attention}.q_norm.weight" in weights.shapes
    return (
        weights.norm(f"{path}.input_layernorm", eps),
        weights.matrix(*(f"{attention}.{part}_proj" for part in "qkv")),
        *(weights.norm(f"{attention}.{part}_norm", eps) if normed else NO_NORM for part in "qk"),
        weights.matrix(f"{attention}.o_proj"),
        weights.norm(f"{path}.post_attention_layernorm", eps),
        weights.matrix(f"{mlp}.gate_proj", f"{mlp}.up_proj", whole_groups=True),
        weights.matrix(f"{mlp}.down_proj"),
    )


class FusedDecoder:
    batches = True

    def __init__(
        self, decoder: Any, path: str, weights: Weights, embedding: Matrix, head: Matrix
    ) -> None:
        config, heads = decoder.config, _heads(decoder)
        self._rotary, self._embedding, self._head = decoder.rotary_emb, embedding, head
        # The kernel holds only addresses, so these must live as long as it does.
        self._layers = [
            _layer(weights, f"{path}.layers.{n}", heads.eps) for n in range(len(decoder.layers))
        ]
        self._norm = weights.norm(f"{path}.norm", heads.eps)
        self._weights = kernel.Weights(
            np.array([[part.address for part in layer] for layer in self._layers], np.int64),
            self._norm.address,
            head.address,
            config.hidden_size,
            config.intermediate_size,
            heads,
        )
        self._page_bytes = len(self._layers) * heads.keys * head_bytes(heads.size)
        self.token_bytes = self._page_bytes // PAGE

    def start(self) -> PagedState:
        return PagedState()

    def chunk_end(self, prompt: Prompt, start: int, rows: int) -> int:
        """Equal chunks of whole tiles: a short last one would read every weight for little."""
        left = len(prompt.ids) - start
        chunks = -(-left // rows)
        return start + min(left, padded(-(-left // chunks), ROWS))

    def keep_at(self, prompt: Prompt) -> int:
        return len(prompt.ids)

    def forward(self, feeds: Sequence[Feed]) -> list[Floats]:
        step = self._plan(feeds)
        logits = np.empty((len(step.read_rows), padded(self._head.outputs)), np.float32)
        kernel.run_step(self._weights, step, logits, numba.get_num_threads())
        for feed in feeds:
            feed.state.length += len(feed.ids)
        ends = np.cumsum([feed.reads for feed in feeds])
        return np.split(logits[:, : self._head.outputs], ends[:-1])

    def _plan(self, feeds: Sequence[Feed]) -> kernel.Step:
        heads = self._weights.heads
        hidden = pad_columns(self._embedding.rows(np.concatenate([feed.ids for feed in feeds])))
        levels = max(1 if feed.features is None else len(feed.features) for feed in feeds)
        additions = np.zeros((levels - 1, *hidden.shape), np.float32)
        spans: list[Span] = []
        read_spans: list[Span] = []
        read_rows: list[int] = []
        pages: list[int] = []
        row = 0
        for state, ids, _, reads, visual, features in feeds:
            end, length = row + len(ids), state.length + len(ids)
            while len(state.pages) * PAGE < length:
                state.pages.append(aligned_zeros(self._page_bytes))
            if visual is not None and features is not None:
                rows, width = row + np.flatnonzero(visual), features.shape[-1]
                hidden[rows, :width], additions[:, rows, :width] = features[0], features[1:]
            spans += split(heads, row, len(ids), state.length, len(pages), row)
            read_spans += split(
                heads, end - reads, reads, length - reads, len(pages), len(read_rows)
            )
            read_rows += range(end - reads, end)
            pages += [page.ctypes.data for page in state.pages]
            row = end
        turns = self._turns(np.concatenate([feed.positions for feed in feeds], axis=1))
        addresses, read = np.array(pages, np.int64), np.array(read_rows, np.int64)
        return kernel.Step(
            hidden, turns, additions, addresses, table(spans), read, table(read_spans)
        )

    def _turns(self, positions: NDArray[np.int64]) -> Floats:
        """From the model's own rotary module, so that every kind of M-RoPE is exact."""
        return rotary_turns(*self._rotary(torch.empty(0), position_ids(positions)))
