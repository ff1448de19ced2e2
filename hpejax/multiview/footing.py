"""What feet tell of the depth that one camera cannot see: they rest on one floor, and do not slide on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from hpejax.geometry.robust import cauchy_weights, reweighted
from hpejax.multiview.bearings import length, unit
from hpejax.multiview.ground import find_ground, sole_depths
from hpejax.skeletons import Skeleton

_SMOOTHING_SECONDS = 0.05
_PLANTED_SPEED = 0.45  # Metres a second, across the line of sight.
_LIFTED_HEIGHT = 0.08  # Metres above the lowest foot.
_DEPTH_STD = 0.04  # Of a pose's distance by its apparent size, as a share of that distance.
_LASTING_SECONDS = 1.0  # So long that error stays the same.
_TILT_STD = 0.05  # Radians, of the vertical that the floor's fit starts from.
_MIN_CAMERA_HEIGHT = 0.3  # Metres. From lower down, the floor is seen too nearly edge on.
_OUTLIER_SCALES = (4, 3, 2)
_STANCE_SECONDS = 0.15
_MIN_STANCE = 0.3
_SIZES = (0.5, 1.4)  # Of other people, over the main person's.


class Footing(NamedTuple):
    """One person's contacts with the floor.

    Attributes:
        planted: how surely each joint is a foot at rest, from 0 to 1.
        levels: `up` @ joint, for each joint as it rests on the floor. NaN if no floor was found.
        size: at which the person stands on that floor, over the main person's.
    """

    planted: Float[np.ndarray, "T J"]
    up: Float[np.ndarray, " 3"]
    levels: Float[np.ndarray, " J"]
    size: float = 1.0

    def share_of_time(self, fps: float) -> float:
        """The share of the frames that have a whole stance within half a second of them."""
        stance = ndimage.minimum_filter1d(self.planted, max(round(_STANCE_SECONDS * fps), 1), axis=0).max(axis=1)
        return float(np.mean(ndimage.maximum_filter1d(stance, max(round(fps), 1)) > _MIN_STANCE))


def find_footings(
    people: Sequence[Float[np.ndarray, "T J 3"]], times: Sequence[np.ndarray], skeleton: Skeleton, fps: float
) -> list[Footing]:
    """The first person's feet give the floor, and the floor gives the others' sizes.

    Args:
        people: in the camera's axes, all at one size. Their directions are right, and their distances rough.
    """
    depths = np.zeros(len(skeleton))
    feet = sole_depths(skeleton)
    depths[list(feet)] = list(feet.values())
    ground = find_ground(people[:1], skeleton, fps, np.eye(3)[None])
    up = ground.rotation[1]
    planted = [_planted(points, time, feet, up) for points, time in zip(people, times, strict=True)]
    soles = people[0] - depths[:, None] * up
    floor = _floor(soles.reshape(-1, 3), planted[0].ravel() / fps, up) if ground.from_feet else None
    if floor is None:
        return [Footing(weights, up, depths + np.nan) for weights in planted]
    up, level = floor
    footings = [Footing(planted[0], up, level + depths)]
    for points, weights in zip(people[1:], planted[1:], strict=True):
        size = level / np.average(points @ up - depths, weights=weights) if weights.sum() > 1 else 1
        footings.append(Footing(weights, up, level + depths, float(np.clip(size, *_SIZES))))
    return footings


def _planted(
    points: Float[np.ndarray, "T J 3"], time: Float[np.ndarray, " T"], feet: dict[int, float], up: np.ndarray
) -> Float[np.ndarray, "T J"]:
    """The feet that are still in the picture, and not held above the other. On a treadmill there are none."""
    planted = np.zeros(points.shape[:2])
    if len(time) < 3 or not feet:
        return planted
    own = points[:, list(feet)]
    rays = ndimage.gaussian_filter1d(unit(own), _SMOOTHING_SECONDS / np.median(np.diff(time)), axis=0, mode="nearest")
    speed = length(np.gradient(rays, time, axis=0)) * length(own)
    heights = own @ up - list(feet.values())
    lifted = (heights - heights.min(axis=1, keepdims=True)) / _LIFTED_HEIGHT
    planted[:, list(feet)] = cauchy_weights(speed, _PLANTED_SPEED) ** 4 * np.exp(-(lifted**2))
    return planted


def _floor(
    soles: Float[np.ndarray, "N 3"], seconds: Float[np.ndarray, " N"], up: Float[np.ndarray, " 3"]
) -> tuple[Float[np.ndarray, " 3"], float] | None:
    """The plane of points that were planted for so long, as its upward normal and its level.

    Their errors lie along their rays, so it is fitted in inverse distance, which on a plane is linear in the ray.
    """
    if seconds.sum() < _SMOOTHING_SECONDS or (level := np.average(soles @ up, weights=seconds)) > -_MIN_CAMERA_HEIGHT:
        return None
    design = soles / _DEPTH_STD
    precision = seconds / _LASTING_SECONDS
    prior = (np.eye(3) - np.outer(up, up)) * (level / _TILT_STD) ** 2

    def solve(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        plane = np.linalg.solve(design.T @ (weights[:, None] * design) + prior, design.T @ weights / _DEPTH_STD)
        return plane, design @ plane - 1 / _DEPTH_STD, precision

    plane, _ = reweighted(solve, precision, _OUTLIER_SCALES)
    return -unit(plane), -1 / float(length(plane))
