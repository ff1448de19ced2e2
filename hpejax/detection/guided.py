"""Looks again where other cameras say that somebody is, in the frames in which this one has lost them."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpejax.detection import search
from hpejax.detection.estimator import Estimator, Picture, View
from hpejax.detection.scaling import at_full_size, reduction
from hpejax.formats.media.footage import Footage
from hpejax.runtime.progress import tracked
from hpejax.skeletons import Skeleton
from hpejax.structures import Boxes, Poses

# In body radii, from a detection to an expected pose.
_MAX_DISTANCE = 0.25
_MAX_STRAY_DISTANCE = 1.0  # A detection that is this near, and nobody else's, is a bad one of the same person.
_MIN_SHARE_INSIDE = 0.8  # Of the joints.
_MIN_FRAMES = 3  # Fewer are bridged well enough without.


class Corrected(NamedTuple):
    poses: Poses
    frames: int


def correct(estimator: Estimator, footage: Footage, poses: Poses, expected: Float[np.ndarray, "T P J 2"]) -> Corrected:
    """The poses with those that were found anew, and the number of frames that gained one.

    Args:
        poses: the detector's for this video.
        expected: where its joints should be in each frame, in pixels. NaN where the other cameras do not tell.
    """
    skeleton = estimator.skeleton
    is_inside = ((expected >= 0) & (expected < footage.size())).all(axis=-1).mean(axis=-1) >= _MIN_SHARE_INSIDE
    targets = np.concatenate([expected, np.ones_like(expected[..., :1])], axis=-1)
    keypoints = poses.keypoints[:, 0].copy()
    rows_of = poses.groups("frame")

    def distances(frame: int, found: np.ndarray) -> Float[np.ndarray, "P N"]:
        return np.nan_to_num(search.pose_distance(targets[frame, :, None], found, skeleton), nan=np.inf)

    def missing(frame: int) -> list[int]:
        is_far = distances(frame, keypoints[rows_of[frame]]).min(axis=1) > _MAX_DISTANCE
        return np.flatnonzero(is_inside[frame] & is_far).tolist()

    lost = {frame: people for frame in range(footage.count) if (people := missing(frame))}
    if len(lost) < _MIN_FRAMES:
        return Corrected(poses, 0)

    factor = reduction(footage.size())
    images = zip(range(min(lost), max(lost) + 1), footage.frames(min(lost), factor), strict=False)
    added = []
    for frame, image in tracked((x for x in images if x[0] in lost), "second look", len(lost), unit="frame"):
        picture = Picture.of(image)
        points = at_full_size(targets[frame], 1 / factor)
        boxes = Boxes(np.nan_to_num(Boxes.around(points[..., :2]).grown(search.OUTLINE).corners))
        views = (
            View.among(picture, estimator.region_of(points[person, :, :2]), boxes, person) for person in lost[frame]
        )
        rows = rows_of[frame]
        for person, estimate in zip(lost[frame], estimator(views), strict=True):
            found = _with_sides_of(at_full_size(estimate.keypoints, factor), targets[frame, person], skeleton)
            to_found = distances(frame, found[None])[:, 0]
            if estimate.score >= search.MIN_SCORE and to_found.argmin() == person and to_found.min() <= _MAX_DISTANCE:
                to_old = distances(frame, keypoints[rows])
                keypoints[rows[(to_old[person] <= _MAX_STRAY_DISTANCE) & (to_old.min(axis=0) > _MAX_DISTANCE)]] = 0
                added.append((rows[0], found))
    if not added:
        return Corrected(poses, 0)
    rows, found = map(np.array, zip(*added, strict=True))
    merged = poses.select(np.concatenate([np.arange(len(poses)), rows]))
    # Who is who is decided again by all the cameras together.
    merged = dataclasses.replace(
        merged, keypoints=np.vstack([keypoints, found])[:, None], person=np.arange(len(merged))
    )
    return Corrected(merged, len(np.unique(rows)))


def _with_sides_of(found: Float[np.ndarray, "J 3"], target: np.ndarray, skeleton: Skeleton) -> Float[np.ndarray, "J 3"]:
    """From behind, the network may exchange left and right."""
    choices = (found, found[list(skeleton.mirror)])
    return min(choices, key=lambda choice: np.linalg.norm((choice - target)[:, :2], axis=-1).sum())
