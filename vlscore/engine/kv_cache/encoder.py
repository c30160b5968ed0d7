"""The encoder cache: each picture's features, by a key made of its digest."""

from ...kernels.matrix import Floats
from .budget import Budget


class EncoderCache:
    """Features by key. Only the engine's thread changes it; any may ask what is `in` it."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._features = budget, dict[bytes, Floats]()

    def __contains__(self, key: bytes) -> bool:
        return key in self._features

    def get(self, key: bytes) -> Floats:
        self._budget.touch(key)
        return self._features[key]

    def insert(self, key: bytes, features: Floats) -> None:
        if key not in self:
            self._features[key] = features
            blocks = {id(features): features.nbytes}
            self._budget.charge(key, blocks, lambda: self._features.pop(key))
