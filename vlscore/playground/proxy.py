"""A way round the environment's proxy, through which Gradio would call itself as it starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_a_proxy() -> Iterator[None]:
    """Hide any proxy for a while. The model's download and an https endpoint still need it."""
    before = os.environ.get("no_proxy")
    os.environ["no_proxy"] = "*"  # the lower-case name overrides the upper-case one
    try:
        yield
    finally:
        del os.environ["no_proxy"]
        if before is not None:
            os.environ["no_proxy"] = before
