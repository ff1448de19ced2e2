"""A z-buffered scanline rasteriser for many frames at once.

It is NumPy, not JAX: how many pixels a triangle covers depends on the data, and fixed shapes would waste most of
the work. Time is the last axis, so that looking up a vertex fetches a whole row.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from hpejax.structures.camera import NEAR_PLANE, Camera, project

_OVERLAP_PIXELS = 1e-3  # Keeps rounding from opening cracks between neighbouring triangles.


class Fragments(NamedTuple):
    """For each of the N covered pixels, the nearest surface: its triangle's corners and barycentric weights."""

    frame: Int[np.ndarray, " N"]
    row: Int[np.ndarray, " N"]
    column: Int[np.ndarray, " N"]
    corners: Int[np.ndarray, "3 N"]
    shares: Float[np.ndarray, "3 N"]

    def blend(self, values: Float[np.ndarray, "C V #T"]) -> Float[np.ndarray, "C N"]:
        """The vertices' values at each pixel. They may be the same in every frame."""
        indices = self.corners if values.shape[-1] == 1 else self.corners * values.shape[-1] + self.frame
        return np.einsum("ckn,kn->cn", values.reshape(len(values), -1).take(indices, axis=1), self.shares)


def rasterize(vertices: Float[np.ndarray, "3 V T"], faces: Int[np.ndarray, "F 3"], camera: Camera) -> Fragments:
    """Vertices are in the camera's axes. A face shows from the side on which its corners run anticlockwise."""
    width, height = camera.size
    frames = vertices.shape[-1]
    inverse_depth = 1 / np.where(vertices[2] > NEAR_PLANE, vertices[2], np.nan)
    pixels = project(vertices.T, camera.focal, camera.center, near=NEAR_PLANE).T
    across, down = np.where(np.isnan(inverse_depth), np.nan, pixels)  # A face that crosses the near plane is left out.
    x = across[faces.T].reshape(3, -1)
    y = down[faces.T].reshape(3, -1)
    area = (x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])
    top = np.maximum(np.ceil(y.min(axis=0)), 0)
    bottom = np.minimum(np.floor(y.max(axis=0)), height - 1)
    triangle, row = _ranges(np.flatnonzero((area < -1e-6) & (top <= bottom)), top, bottom)

    # Along a row, each corner's share is slope * column + level, and is positive inside the triangle.
    x = x.take(triangle, axis=1)
    y = y.take(triangle, axis=1) - row
    x1, y1, x2, y2 = (np.roll(values, -shift, axis=0) for shift in (1, 2) for values in (x, y))
    slope = (y1 - y2) / area[triangle]
    level = (x1 * y2 - x2 * y1) / area[triangle]
    crossing = -level / np.where(slope == 0, 1, slope)
    left = np.ceil(np.where(slope > 0, crossing, 0).max(axis=0, initial=0) - _OVERLAP_PIXELS)
    right = np.floor(np.where(slope < 0, crossing, width - 1).min(axis=0, initial=width - 1) + _OVERLAP_PIXELS)
    span, column = _ranges(np.flatnonzero(left <= right), left, right)

    face, frame = np.divmod(triangle, frames)
    corners = faces.T.take(face, axis=1)
    # Weighting by inverse depth corrects the shares for perspective, and their sum is the pixel's inverse depth.
    weights = inverse_depth.take(corners * frames + frame)
    shares = np.maximum((slope * weights).take(span, axis=1) * column + (level * weights).take(span, axis=1), 1e-12)
    near = shares.sum(axis=0)
    row = row.astype(np.int32)
    column = column.astype(np.int32)
    shown = _nearest(((frame * height + row) * width)[span] + column, near, frames * height * width)
    span = span[shown]
    return Fragments(
        frame[span], row[span], column[shown], corners.take(span, axis=1), shares.take(shown, axis=1) / near[shown]
    )


def normals(vertices: Float[np.ndarray, "3 V T"], faces: Int[np.ndarray, "F 3"]) -> Float[np.ndarray, "3 V T"]:
    """The unit normal at each vertex, from its faces weighted by their areas."""
    first, second, third = (vertices.take(corner, axis=1) for corner in faces.T)
    touching = scipy.sparse.csr_array(
        (np.ones(faces.size, np.float32), faces.ravel(), np.arange(0, faces.size + 1, 3)),
        (len(faces), vertices.shape[1]),
    ).T
    sums = np.stack([touching @ part for part in np.cross(second - first, third - first, axis=0)])
    return sums / np.sqrt(np.sum(sums**2, axis=0) + 1e-20)


def _ranges(chosen: np.ndarray, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each chosen index, once for every whole number from its `first` to its `last`; and those numbers."""
    counts = (last[chosen] - first[chosen]).astype(int) + 1
    first = first[chosen].astype(int)
    numbers = np.arange(counts.sum()) + np.repeat(first + counts - np.cumsum(counts), counts)
    return np.repeat(chosen, counts), numbers.astype(np.float32)


def _nearest(pixel: np.ndarray, inverse_depth: np.ndarray, pixels: int) -> np.ndarray:
    """The index of the one fragment that shows at each covered pixel."""
    # Positive floats order as their bits do, and the index in the low half settles ties.
    keys = inverse_depth.astype(np.float32).view(np.int32).astype(np.int64) << 32 | np.arange(len(pixel))
    buffer = np.zeros(pixels, np.int64)
    np.maximum.at(buffer, pixel, keys)
    return np.flatnonzero(buffer[pixel] == keys)
