"""Which of the finder's boxes is whose, from one search to the next."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.optimize import linear_sum_assignment

from hpejax.detection.detr import Found
from hpejax.detection.search import MAX_PEOPLE, SURE_BOX
from hpejax.structures import Boxes

_MIN_OVERLAP = 0.25  # Of a box with where a track is expected, each grown by a share of its size.
_MARGIN = 0.1
_LEVELS = 6  # Of each colour, in a histogram.
_SAMPLES = np.stack(np.meshgrid(np.linspace(0.25, 0.75, 12), np.linspace(0.05, 0.8, 32)), axis=-1).reshape(-1, 2)


class Known(NamedTuple):
    """The people in one frame, with or without a pose.

    Attributes:
        corners, velocities, histograms: of their bounding boxes. Velocities are in pixels a frame.
    """

    tracks: Int[np.ndarray, " P"] = np.zeros(0, int)
    corners: Float[np.ndarray, "P 4"] = np.zeros((0, 4))
    velocities: Float[np.ndarray, "P 2"] = np.zeros((0, 2))
    histograms: Float[np.ndarray, "P N"] = np.zeros((0, _LEVELS**3))

    @classmethod
    def of(cls, tracks: list[int], boxes: Boxes, velocities: np.ndarray, image: UInt8[np.ndarray, "H W 3"]) -> Self:
        return cls(np.array(tracks, int), boxes.corners, velocities, _histograms(image, boxes))


class Guides(NamedTuple):
    """Tracks' boxes in the frame before some frames, and in the last of those."""

    tracks: list[int]
    before: Boxes
    after: Boxes
    frames: range

    def at(self, frame: int) -> Boxes:
        share = (frame - self.frames[0] + 1) / len(self.frames)
        return Boxes(self.before.corners + share * (self.after.corners - self.before.corners))


def link(known: Known, found: Found, image: UInt8[np.ndarray, "H W 3"], frames: range) -> Guides:
    """Each box in the last of the frames continues a track from before the first; or starts one, if it is sure."""
    boxes, scores = found
    expected = Boxes(known.corners + np.tile(len(frames) * known.velocities, 2))
    overlaps = expected.grown(_MARGIN).iou(boxes.grown(_MARGIN))
    likeness = np.minimum(known.histograms[:, None], _histograms(image, boxes)).sum(axis=-1)
    is_kept = scores >= SURE_BOX
    tracks = frames[-1] * MAX_PEOPLE + np.arange(len(boxes))
    before = boxes.corners.copy()
    gains = (overlaps >= _MIN_OVERLAP) * overlaps * likeness**2 * scores
    for row, column in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
        if gains[row, column]:
            is_kept[column] = True
            tracks[column] = known.tracks[row]
            before[column] = known.corners[row]
    return Guides(tracks[is_kept].tolist(), Boxes(before[is_kept]), boxes[is_kept], frames)


def _histograms(image: UInt8[np.ndarray, "H W 3"], boxes: Boxes) -> Float[np.ndarray, "P N"]:
    """Of the colours down the middle of each box."""
    points = boxes.corners[:, None, :2] + _SAMPLES * boxes.size[:, None]
    x, y = np.clip(points, 0, np.array(image.shape[1::-1]) - 1).astype(int).transpose(2, 0, 1)
    bins = (image[y, x].astype(int) * _LEVELS // 256) @ _LEVELS ** np.arange(3)
    return np.mean(bins[..., None] == np.arange(_LEVELS**3), axis=1)
