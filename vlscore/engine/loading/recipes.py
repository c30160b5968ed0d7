"""What each precision means: a format for each part of a model."""

from typing import NamedTuple

from ...kernels.attention.encoder import INT8_ATTENTION, INT8_ATTENTION_RUN16, Int8Attention
from ...kernels.matmul import Format
from ...kernels.rotated import W4A8, W4A8_RUN64, W8A8, W8A8_RUN8, W8A8_RUN16
from ...kernels.target import HAS_AVX2, HAS_VNNI
from ...kernels.w8a16 import W8A16


class Recipe(NamedTuple):
    encoder: Format  # the vision encoder's blocks
    encoder_attention: Int8Attention | None  # or int16, as in the decoder
    decoder: Format  # its layers and its head
    sensitive: Format  # the projector and the embedding

    @property
    def is_calibrated(self) -> bool:
        """Whether the decoder has 4 bits, and so is rounded by GPTQ."""
        return self.decoder in (W4A8, W4A8_RUN64)


def _by_precision(int8: Recipe, int4: Format) -> dict[str, Recipe | None]:
    """The recipes, fastest first. None leaves transformers' modules as they are."""
    return {"int4": int8._replace(decoder=int4), "int8": int8, "w8a16": _W8A16, "float32": None}


_W8A16 = Recipe(W8A16, None, W8A16, W8A16)
# Each of these runs on any CPU, with the same bits, but is fast only on its own kind.
BY_CPU = {
    "vnni": _by_precision(Recipe(W8A8, INT8_ATTENTION, W8A8, W8A8), W4A8),
    "avx2": _by_precision(
        Recipe(W8A8_RUN16, INT8_ATTENTION_RUN16, W8A8_RUN8, W8A8_RUN8), W4A8_RUN64
    ),
    "other": _by_precision(_W8A16, W4A8),
}
RECIPES = BY_CPU["vnni" if HAS_VNNI else "avx2" if HAS_AVX2 else "other"]
