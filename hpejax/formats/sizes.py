"""Image sizes, as users write them."""

import numbers
import re
from collections.abc import Sequence

from hpejax.errors import UserError, require

Size = tuple[int, int]  # Width, height.
Sizes = str | Sequence[int] | Sequence[str | Sequence[int]]

_SIDE = r"\s*([1-9]\d{0,4})(?:\.0)?\s*"


def parse_sizes(given: Sizes | None) -> list[Size]:
    """From "1920x1080" or (1920, 1080); or several, as in "1920x1080,1080x1920" or a list.

    Example:
        >>> parse_sizes("1920x1080,1080x1920")
        [(1920, 1080), (1080, 1920)]
    """
    if given is None or not len(given):
        return []
    if isinstance(given, str):
        parts = given.split(",") if "x" in given.lower() else [given]
    elif isinstance(given[0], numbers.Real):
        parts = ["x".join(map(str, given))]
    else:
        return [size for part in given for size in parse_sizes(part)]  # type: ignore[arg-type]
    sizes = []
    for part in parts:
        match = re.fullmatch(f"{_SIDE}[xX,]{_SIDE}", part)
        if not match:
            raise UserError(f"`image_size=` takes WIDTHxHEIGHT in pixels, such as 1920x1080, not {given!r}.")
        sizes.append((int(match[1]), int(match[2])))
    return sizes


def parse_size(given: Sizes | None) -> Size | None:
    """The one width and height given, if any."""
    sizes = parse_sizes(given)
    require(len(sizes) < 2, f"`image_size=` takes one size here, not {len(sizes)}.")
    return sizes[0] if sizes else None


def size_of_each(given: Sizes | None, cameras: int) -> Sequence[Size | None]:
    """One size may stand for all the cameras."""
    sizes = parse_sizes(given)
    require(len(sizes) in (0, 1, cameras), f"`image_size=` takes one size, or one for each of the {cameras} cameras.")
    return sizes * (cameras // len(sizes)) if sizes else [None] * cameras
