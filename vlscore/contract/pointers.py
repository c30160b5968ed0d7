"""The values inside a JSON answer, and the JSON pointers that name them."""

from collections.abc import Iterator
from typing import Any

Path = tuple[str | int, ...]  # the keys and indices that lead to a value


def pointer(path: Path) -> str:
    """The path in RFC 6901's spelling, such as `/line_items/0/amount`."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def nodes(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The value and everything in it, with each object or list before its members."""
    yield path, value
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from nodes(child, (*path, step))


def leaves(value: Any) -> Iterator[tuple[Path, Any]]:
    """The values that hold no others: scalars, and empty objects and lists."""
    for path, node in nodes(value):
        if not (node and isinstance(node, dict | list)):
            yield path, node
