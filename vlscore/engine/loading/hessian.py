"""The Hessian of a 4-bit matrix, gathered from the inputs that it gets while samples run."""

import numpy as np

from ...kernels import gptq
from ...kernels.matrix import Floats, Matrix, pad_columns

# Added to the diagonal, as a share of its mean. It is far above GPTQ's usual 0.01, since a few
# thousand tokens miss many directions that users' documents take.
_DAMPING = 0.1
# Over the median. A sequence's first token can have a thousand times the norm of the rest.
_LARGEST_NORM = 3


class Hessian:
    """The sum of the outer products of one matrix's inputs."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix, self._width = matrix, len(matrix.input_factors)
        self._spans = np.zeros((-(-self._width // gptq.SPAN), gptq.SPAN, gptq.SPAN), np.float32)

    def add(self, inputs: Floats) -> None:
        rows = pad_columns(inputs, self.matrix.format.group) * self.matrix.input_factors
        norms = np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
        if len(rows) and (limit := _LARGEST_NORM * np.median(norms)) > 0:
            gptq.add_to_hessian(rows * (limit / np.maximum(norms, limit)), self._spans)

    def factorize(self) -> Floats | None:
        """Its factors, in its own memory, or None if the matrix got no usable input."""
        diagonal = np.einsum("sii->si", self._spans)
        mean = diagonal.flatten().sum() / self._width
        if not 0 < mean < np.inf:
            return None
        self._spans /= mean
        diagonal += _DAMPING
        gptq.factorize(self._spans)
        return self._spans
