"""Which cells of a picture say something new: the rule of PixelPrune (arXiv 2604.00886)."""

import numpy as np
from numpy.typing import NDArray


def unpredictable_cells(pixels: NDArray[np.uint8], cell: int) -> NDArray[np.bool_]:
    """From [channel, y, x], the [row, column] of cells that differ from their prediction.

    A cell is predicted by its left neighbour. It is predicted by the one above in the first
    column, and where the one above-left equals the left and differs from the one above.
    """
    channels, height, width = pixels.shape
    cells = pixels.reshape(channels, height // cell, cell, width // cell, cell)
    like_left, like_above = np.zeros((2, height // cell, width // cell), bool)
    like_left[:, 1:] = (cells[:, :, :, 1:] == cells[:, :, :, :-1]).all(axis=(0, 2, 4))
    like_above[1:] = (cells[:, 1:] == cells[:, :-1]).all(axis=(0, 2, 4))
    from_above = np.zeros_like(like_left)
    from_above[:, 0] = True
    from_above[1:, 1:] = like_above[1:, :-1] & ~like_left[:-1, 1:]
    return np.asarray(~np.where(from_above, like_above, like_left))
