"""What each precision means: a format for each part of a model."""

from typing import NamedTuple

from ...kernels.matmul import Format
from ...kernels.w8a16 import W8A16


class Recipe(NamedTuple):
    encoder: Format  # with the projector
    decoder: Format
    head: Format  # with the embedding, which it may share its weights with


# None leaves transformers' modules as they are.
RECIPES: dict[str, Recipe | None] = {"int8": Recipe(W8A16, W8A16, W8A16), "float32": None}
