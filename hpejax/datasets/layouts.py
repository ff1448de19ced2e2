"""Checks a user's folders against the layout of the data set that a config is for."""

import fnmatch
from collections.abc import Sequence

from etils import epath

from hpejax.errors import require


def require_layout(paths: Sequence[str], name: str, layout: Sequence[str]) -> None:
    """Each glob pattern must fit a file given, or something in a folder given. " or " joins alternatives."""
    for part in layout:
        found = any(_fits(epath.Path(path), pattern) for path in paths for pattern in part.split(" or "))
        require(found, f"{', '.join(paths)}: found no {part}. {expected(name, layout)}")


def expected(name: str, layout: Sequence[str]) -> str:
    """A sentence that describes the layout."""
    return f"The layout expected of {name} is: {', '.join(layout)}."


def _fits(path: epath.Path, pattern: str) -> bool:
    return any(path.glob(pattern)) if path.is_dir() else path.exists() and fnmatch.fnmatch(path.name, pattern)
