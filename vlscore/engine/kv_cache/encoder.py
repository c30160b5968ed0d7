"""The encoder cache: each picture's features, by its digest."""

from ...kernels.matrix import Floats
from .budget import Budget


class EncoderCache:
    """Only the engine's thread may change it. Any thread may ask what is `in` it."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._features = budget, dict[bytes, Floats]()

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._features

    def get(self, digest: bytes) -> Floats:
        self._budget.touch(digest)
        return self._features[digest]

    def insert(self, digest: bytes, features: Floats) -> None:
        if digest not in self:
            self._features[digest] = features
            blocks = {id(features): features.nbytes}
            self._budget.charge(digest, blocks, lambda: self._features.pop(digest))
