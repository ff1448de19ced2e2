"""A coarse copy of a picture without its people. While that stays the same, nobody new has come."""

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from hpejax.structures import Boxes

_CELLS = 128  # Along the longer side.
_MIN_CHANGE = 24  # Of 255 levels.
_MIN_CHANGED_CELLS = 3

Backdrop = Float[np.ndarray, "h w 3"]


def backdrop_of(image: UInt8[np.ndarray, "H W 3"], people: Boxes) -> Backdrop:
    """It is NaN inside the people's boxes."""
    side = max(max(image.shape) // _CELLS, 1)
    cells = np.asarray(Image.fromarray(image).reduce(side), np.float32)
    for left, top, right, bottom in (people.corners // side).astype(int):
        cells[top : bottom + 1, left : right + 1] = np.nan
    return cells


def has_changed(before: Backdrop, now: Backdrop) -> bool:
    """Whether more than the exposure is different."""
    change = (now - before)[np.isfinite(now - before).all(axis=-1)]
    if not len(change):
        return True
    return bool(np.sum(np.abs(change - np.median(change, axis=0)).max(axis=-1) > _MIN_CHANGE) >= _MIN_CHANGED_CELLS)
