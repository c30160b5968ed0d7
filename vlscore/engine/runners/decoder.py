"""What the scheduler needs from a decoder."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray

from plugins.base import Ids
from plugins.prompt import Prompt

from ...kernels.matrix import Floats


class KVCache(Protocol):
    """What a decoder remembers of one sequence."""

    length: int

    @property
    def nbytes(self) -> int: ...

    def usable(self, length: int) -> int:
        """The longest start of at most `length` tokens that `fork` can give."""

    def fork(self, length: int) -> Self:
        """An independent state that holds this one's first `length` tokens."""


class ForwardInput(NamedTuple):
    """The next tokens of one sequence."""

    kv_cache: Any
    ids: Ids
    positions: Ids
    num_logits: int  # how many of the last tokens' logits are wanted
    visual: NDArray[np.bool_] | None = None  # which tokens take a row of `features`
    features: Floats | None = None  # [level, visual token, width]


class Decoder(Protocol):
    batches: bool  # whether feeds share their work, and a failed call leaves every state as it was
    token_bytes: int

    def start(self) -> KVCache: ...

    def forward(self, inputs: Sequence[ForwardInput]) -> list[Floats]:
        """Extend each state, and give each feed's logits as [read, vocabulary]."""

    def chunk_end(self, prompt: Prompt, start: int, rows: int) -> int:
        """Where to stop reading a prompt, given time for about `rows` tokens."""

    def keep_at(self, prompt: Prompt) -> int:
        """The chunk's end at which a state is worth keeping for other prompts."""


def position_ids(positions: Ids) -> torch.Tensor:
    """As transformers takes them: [batch, token], or [axis, batch, token] for several axes."""
    tensor = torch.from_numpy(np.ascontiguousarray(positions))
    return tensor if len(positions) == 1 else tensor[:, None]
