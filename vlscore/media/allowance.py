"""The time and the memory that one request may spend on fetching and decoding its files."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Allowance(NamedTuple):
    """By default there is no limit. Each function raises a refusal if the request must stop."""

    arrived: float = 0.0  # by time.monotonic
    deadline: float = math.inf
    borrow: Callable[[int], None] = lambda _: None  # sets the bytes that are on loan for a worker
    reserve: Callable[[int], None] = lambda _: None  # holds more bytes or, if negative, fewer
    check: Callable[[], None] = lambda: None  # raises if nobody wants the result any more
