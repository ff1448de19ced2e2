"""A coarse copy of a picture without its people. While that stays the same, nobody new has come."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from PIL import Image
from scipy import ndimage

from hpejax.structures import Boxes

_CELLS = 128  # Along the longer side.
_MIN_CHANGE = 24  # Of 255 levels.
_MIN_CHANGED_CELLS = 3
_RESTLESS = 2  # False alarms. One may be the head or hand of somebody who is coming in.
_RESTLESS_MARGIN = 5  # Cells.
_MAX_RESTLESS_SHARE = 0.15  # With more, as when the camera moves, somebody could come in unnoticed.


class Backdrop(NamedTuple):
    """The picture as it was when it was last searched.

    Attributes:
        cells: NaN where people hid it.
        false_alarms: how often it has changed there with nobody new, as shadows, reflections and screens do.
    """

    cells: Float[np.ndarray, "h w 3"] = np.full((1, 1, 3), np.nan, np.float32)
    false_alarms: Int[np.ndarray, "h w"] = np.zeros((1, 1), int)

    def has_changed(self, cells: Float[np.ndarray, "h w 3"]) -> bool:
        return bool(np.sum(self._changed(cells) & (self.false_alarms < _RESTLESS)) >= _MIN_CHANGED_CELLS)

    def uncovered(self, cells: Float[np.ndarray, "h w 3"]) -> Self:
        """With what people hid before, and have moved away from."""
        return self._replace(cells=np.where(np.isnan(self.cells), cells, self.cells))

    def after_search(self, cells: Float[np.ndarray, "h w 3"], *, is_anybody_new: bool) -> Self:
        alarms = self.false_alarms + ndimage.maximum_filter(self._changed(cells), 2 * _RESTLESS_MARGIN + 1)
        return type(self)(cells, alarms * (not is_anybody_new and np.mean(alarms >= _RESTLESS) < _MAX_RESTLESS_SHARE))

    def _changed(self, cells: Float[np.ndarray, "h w 3"]) -> Bool[np.ndarray, "h w"]:
        """By more than the exposure."""
        change = cells - self.cells
        known = change[np.isfinite(change).all(axis=-1)]
        return np.abs(change - (np.median(known, axis=0) if len(known) else 0)).max(axis=-1) > _MIN_CHANGE


def cells_of(image: UInt8[np.ndarray, "H W 3"], people: Boxes) -> Float[np.ndarray, "h w 3"]:
    """They are NaN inside the people's boxes."""
    side = max(max(image.shape) // _CELLS, 1)
    cells = np.asarray(Image.fromarray(image).reduce(side), np.float32)
    for left, top, right, bottom in (people.corners.clip(0) // side).astype(int):
        cells[top : bottom + 1, left : right + 1] = np.nan
    return cells
