"""One camera's detections as short tracks, side by side in an array. Who is who is left to the other cameras."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hpejax.structures import Detections
from hpejax.tracking.people import find_tracklets
from hpejax.tracking.sides import steady_sides

MAX_SLOTS = 16  # People at a time. Of a larger crowd, the most prominent are kept.

_BRIDGED_SECONDS = 0.11  # So long a dropout is interpolated, as are the frames that a detector skips regularly.


class Tracks(NamedTuple):
    """Each frame has K slots. A track keeps its slot, and `track` is -1 in an empty one."""

    keypoints: Float[np.ndarray, "T K J 3"]
    track: Int[np.ndarray, "T K"]


def find_tracks(detections: Detections, fps: float) -> Tracks:
    tracklets = find_tracklets(detections)
    slots = pack((rows[0], rows[-1]) for rows, _ in tracklets)
    count = min(slots.max(initial=0) + 1, MAX_SLOTS)
    keypoints = np.zeros((len(detections.frames), count, len(detections.skeleton), 3), np.float32)
    track = np.full(keypoints.shape[:2], -1)
    for number in np.flatnonzero(slots < count):
        rows, points = tracklets[number]
        steps = np.diff(rows, append=rows[-1] + 1)
        usual = np.median(steps)
        is_bridged = steps <= max(usual, _BRIDGED_SECONDS * fps)
        span = np.arange(rows[0], rows[-1] + 1)
        position = np.interp(span, rows, np.arange(len(rows)))
        is_known = (position % 1 == 0) | is_bridged[position.astype(int)]
        steadied = steady_sides(points, detections.skeleton, fps / usual)
        keypoints[span[is_known], slots[number]] = resample(steadied, position[is_known])
        track[span[is_known], slots[number]] = number
    return Tracks(keypoints, track)


def pack(spans: Iterable[tuple[float, float]]) -> Int[np.ndarray, " N"]:
    """For each (first, last) in turn, the first slot in which it overlaps no other."""
    ends = np.array(list(spans), float).reshape(-1, 2)
    slots = np.zeros(len(ends), int)
    for index, (first, last) in enumerate(ends):
        taken = slots[:index][(ends[:index, 0] <= last) & (ends[:index, 1] >= first)]
        slots[index] = np.bincount(taken, minlength=taken.max(initial=0) + 2).astype(bool).argmin()
    return slots


def resample(track: Float[np.ndarray, "T *rest 3"], rows: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N *rest 3"]:
    """Keypoints at fractional rows. A joint is missing wherever a row that it would be made from lacks it."""
    rows = np.clip(np.round(rows, 4), 0, len(track) - 1)
    before = track[np.floor(rows).astype(int)]
    after = track[np.ceil(rows).astype(int)]
    blended = before + (after - before) * (rows % 1).astype(np.float32).reshape(-1, *[1] * (track.ndim - 1))
    return np.where((before[..., 2:] > 0) & (after[..., 2:] > 0), blended, 0)
