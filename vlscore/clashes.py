"""Naming a user's module that hides one of our two other top-level packages."""

import os
from importlib.util import find_spec

_ROOT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def refuse_clashes() -> None:
    """Raise an ImportError if `processing` or `plugins` would not be ours."""
    for name in "processing", "plugins":
        spec, ours = find_spec(name), os.path.join(_ROOT, name, "__init__.py")
        if spec and spec.origin and os.path.realpath(spec.origin) != os.path.realpath(ours):
            theirs = spec.submodule_search_locations and os.path.dirname(spec.origin)
            raise ImportError(
                f"{theirs or spec.origin} hides vlscore's own `{name}` package. Rename it, or move "
                "it into a package of yours.",
                name=name,
            )
