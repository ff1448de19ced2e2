"""Finds the vertical and the floor.

Cameras are set up with a level horizon, a standing body is above its feet, and footprints lie in a plane. Any of these
may be missing or false, so the vertical is what the most agree with.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from hpejax.geometry.robust import cauchy_weights, reweighted
from hpejax.multiview.bearings import length, unit
from hpejax.multiview.views import evenly
from hpejax.skeletons import Skeleton, anatomy, map_joints

# How far above the floor each joint is when the foot is flat, in metres.
_SOLE_DEPTH = {"ankle": 0.075, "heel": 0.03, "big_toe": 0.025, "small_toe": 0.025, "foot": 0.03}
# Each part's share of the body's mass, spread over the joints at its ends.
_MASS = {"hip": 0.17, "shoulder": 0.185, "elbow": 0.022, "wrist": 0.013, "knee": 0.07, "ankle": 0.04}
_ANKLE_TO_MIDFOOT = 0.05
_SMOOTHING_SECONDS = 0.06
_PLANTED_SPEED = 0.3  # Metres a second.
_LIFTED_HEIGHT = 0.15
_FLOOR_QUANTILE = 0.35  # Under the median, as a loaded foot may have its heel raised.
_LOWEST_PERCENTILE = 5  # Without feet, the lowest joint is under the floor in so many percent of the frames.
_JOINT_DEPTH = 0.05  # Of the lowest joint of somebody who lies, above the floor.
_STRAIGHT_LEG = 0.88  # From hip to ankle, over the leg's length.
_MIN_HORIZON_SPREAD = 0.5  # Parallel horizons leave the vertical free to turn about them.
_BALANCED_POSES = 200
_DIRECTIONS = 6000  # Tried for the vertical.
# Radians.
_BALANCE_STD = 0.06
_ROLL_STD = 0.04
_PITCH = 0.15  # Cameras look down rather than up.
_PITCH_STD = 0.3
_UPRIGHT_ANGLE = 0.3  # Somebody whose mass is so nearly above their feet stands.
_LEANING_ANGLE = 0.45  # Leaning so far evens out over time.
_SQUATTING_ANGLE = 0.32  # With bent legs, somebody further from above their feet sits.
_AXIS_ANGLE = 0.07  # A calibration's axis that is this near the vertical is the vertical.
# Costs, as negative log likelihoods.
_COST_OF_A_ROLL = 1.2  # Of a camera that was set up without regard to the horizon.
_COST_OF_A_QUARTER_TURN = 3.0
_COST_OF_NOT_STANDING = 4.0
_MIN_UPRIGHT_SHARE = 0.05
_FLOOR_STD = 0.02  # Metres, of one footprint's height.
_FOOTPRINT_SIDE = 0.25
_OUTLIER_SCALES = (4, 3, 2, 1.5, 1.5)  # In standard deviations.


class Ground(NamedTuple):
    """A point in the level world is rotation @ point + shift."""

    rotation: Float[np.ndarray, "3 3"]
    shift: Float[np.ndarray, "3"]
    from_feet: bool  # Otherwise nobody stands, so the cameras gave the vertical and the lowest joints the floor.


def find_ground(
    people: Sequence[Float[np.ndarray, "T J 3"]],
    skeleton: Skeleton,
    fps: float,
    cameras: Float[np.ndarray, "V 3 3"],
    *,
    calibrated: bool = False,
) -> Ground:
    """The world with y up, everybody's floor at 0, and the first person starting over the origin, facing along x.

    Args:
        cameras: their rotations, camera from world.
        calibrated: the world is a user's, so one of its axes is likely the vertical.
    """
    feet = sole_depths(skeleton)
    mass = _by_part(_MASS, skeleton)
    points = np.concatenate(people)
    soles = points[:, list(feet)]
    depths = np.array(list(feet.values()))
    balance = np.zeros((len(points), 3))
    if feet and mass:
        center = np.average(points[:, list(mass)], axis=1, weights=list(mass.values()))
        if len(feet) == 2:  # Ankles alone: the weight rests in front of them.
            center -= _ANKLE_TO_MIDFOOT * unit(np.cross(center - soles.mean(axis=1), _rightward(points, skeleton)))
        planted = np.concatenate([_planted(person[:, list(feet)], fps) for person in people])
        support = np.sum((planted + 1e-3)[..., None] * soles, axis=1) / np.sum(planted + 1e-3, axis=1, keepdims=True)
        balance = unit(center - support)
    is_straight = _has_a_straight_leg(points, skeleton)
    up = _likeliest_vertical(cameras, evenly(balance * is_straight[:, None], _BALANCED_POSES))
    from_feet = bool(np.mean(is_straight & (balance @ up > np.cos(_UPRIGHT_ANGLE))) > _MIN_UPRIGHT_SHARE)
    if from_feet:
        for _ in range(3):
            is_upright = balance @ up > np.cos(np.where(is_straight, _LEANING_ANGLE, _SQUATTING_ANGLE))
            up, load = _balance(center[is_upright], soles[is_upright], depths, planted[is_upright])
        soles = soles[is_upright]
        if (agreed := _agreed_vertical(cameras, up)) @ up < np.cos(2 * _BALANCE_STD):  # The body is held by something.
            up = agreed
        up = _refined_vertical(up, _BALANCE_STD, _level_rows(cameras, up), soles, depths, load)
    else:
        up = _refined_vertical(up, _PITCH_STD, _level_rows(cameras, up), soles[:0], depths, np.zeros((0, len(feet))))
    if calibrated and np.abs(up).max() > np.cos(_AXIS_ANGLE):
        up = np.round(up)
    if from_feet:
        floor = np.quantile(soles @ up - depths, _FLOOR_QUANTILE, weights=load, method="inverted_cdf")
    else:
        floor = np.percentile(np.min(points @ up, axis=1), _LOWEST_PERCENTILE) - _JOINT_DEPTH

    right = _rightward(points[0], skeleton) if skeleton.mirror_pairs else np.eye(3)[np.abs(up).argmin()]
    forward = unit(np.cross(up, right))
    rotation = np.stack([forward, up, np.cross(forward, up)])
    start = rotation @ points[0, list(skeleton.root) or slice(None)].mean(axis=0)
    return Ground(rotation, -np.array([start[0], floor, start[2]]), from_feet)


def sole_depths(skeleton: Skeleton) -> dict[int, float]:
    """The feet's joints, and how far above the floor each is when its foot is flat."""
    return _by_part(_SOLE_DEPTH, skeleton)


def _planted(soles: Float[np.ndarray, "T F 3"], fps: float) -> Float[np.ndarray, "T F"]:
    """From 1 for a foot joint at rest, down to 0."""
    if len(soles) < 2:
        return np.ones(soles.shape[:2])
    steady = ndimage.gaussian_filter1d(soles, _SMOOTHING_SECONDS * fps, axis=0, mode="nearest")
    return cauchy_weights(fps * length(np.gradient(steady, axis=0)), _PLANTED_SPEED) ** 2


def _by_part(table: dict[str, float], skeleton: Skeleton) -> dict[int, float]:
    named = {f"{side}_{part}": value for side in anatomy.SIDES for part, value in table.items()}
    return {joint: named[name] for joint, name in enumerate(skeleton.joints) if name in named}


def _rightward(points: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton) -> Float[np.ndarray, "*batch 3"]:
    """From the trunk's left to its right."""
    outer = {joint for limb in skeleton.extremities().values() for joint in limb}
    left, right = np.array([pair for pair in skeleton.mirror_pairs if pair[0] not in outer], int).reshape(-1, 2).T
    return np.sum(points[..., right, :] - points[..., left, :], axis=-2)


def _balance(
    center: Float[np.ndarray, "T 3"], soles: Float[np.ndarray, "T F 3"], depths: np.ndarray, planted: np.ndarray
) -> tuple[Float[np.ndarray, " 3"], Float[np.ndarray, "T F"]]:
    """The vertical, and how surely each foot joint bears weight. Over time the body is above those that do."""
    load = planted
    for _ in range(3):
        # Every frame with a foot down counts alike, however still that foot is.
        share = load / (load.sum(axis=1, keepdims=True) + 0.02)
        up = unit(np.sum(share[..., None] * (center[:, None] - soles), axis=(0, 1)))
        heights = soles @ up - depths
        load = planted * np.exp(-(((heights - heights.min(axis=1, keepdims=True)) / _LIFTED_HEIGHT) ** 2))
    return up, load


def _tilts(cameras: Float[np.ndarray, "V 3 3"], up: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch V 4"]:
    """The cost of each camera's roll and pitch under this vertical, for each quarter turn of its picture."""
    x, y, z = np.einsum("vab,...b->a...v", cameras, up)
    roll = np.stack([np.arctan2(x, -y), np.arctan2(y, x), np.arctan2(-x, y), np.arctan2(-y, -x)], axis=-1)
    pitch = np.arcsin(-z.clip(-1, 1))[..., None]
    turned = _COST_OF_A_QUARTER_TURN * (np.arange(4) > 0)
    rolled = np.minimum((roll / _ROLL_STD) ** 2 / 4, _COST_OF_A_ROLL + np.log1p((roll / _PITCH_STD) ** 2))
    return rolled + np.log1p(((pitch - _PITCH) / _PITCH_STD) ** 2) + turned


def _likeliest_vertical(cameras: Float[np.ndarray, "V 3 3"], balance: Float[np.ndarray, "N 3"]) -> np.ndarray:
    """To within a few degrees, among directions on a Fibonacci sphere."""
    index = np.arange(_DIRECTIONS) + 0.5
    height = 1 - 2 * index / _DIRECTIONS
    around = np.sqrt(1 - height**2) * np.exp(1j * np.pi * (1 + 5**0.5) * index)
    directions = np.column_stack([around.real, around.imag, height])
    cost = _tilts(cameras, directions).min(axis=-1).sum(axis=-1)
    standing = np.exp((directions @ balance.T - 1) / (_UPRIGHT_ANGLE / 2) ** 2).mean(axis=1)
    return directions[np.argmin(cost - np.log(standing + np.exp(-_COST_OF_NOT_STANDING)))]


def _has_a_straight_leg(points: Float[np.ndarray, "T J 3"], skeleton: Skeleton) -> Bool[np.ndarray, " T"]:
    """Somebody who sits is not above their feet."""
    legs = Skeleton.from_names(f"{side}_{part}" for part in ("hip", "knee", "ankle") for side in anatomy.SIDES)
    hip, knee, ankle = np.split(map_joints(points, skeleton, legs), 3, axis=1)
    return np.asarray((length(ankle - hip) > _STRAIGHT_LEG * (length(knee - hip) + length(ankle - knee))).any(axis=1))


def _level_rows(cameras: Float[np.ndarray, "V 3 3"], up: np.ndarray) -> Float[np.ndarray, "V 3"]:
    """Each camera's horizon, over the standard deviation of its slope."""
    horizons = _horizons(cameras, up)
    # Where some are askew by more than `up` may be, the others are level only by chance.
    return horizons / max(np.mean((horizons @ up) ** 2) / _BALANCE_STD, _ROLL_STD)


def _horizons(cameras: Float[np.ndarray, "V 3 3"], up: np.ndarray) -> Float[np.ndarray, "V 3"]:
    return cameras[np.arange(len(cameras)), _tilts(cameras, up).argmin(axis=-1) % 2]


def _agreed_vertical(cameras: Float[np.ndarray, "V 3 3"], up: np.ndarray) -> np.ndarray:
    """The one near `up` under which three cameras or more are all level, as by chance they would not be; or `up`."""
    if len(cameras) < 3:
        return up
    _, spread, axes = np.linalg.svd(_horizons(cameras, up))
    is_agreed = spread[2] < _ROLL_STD * np.sqrt(len(cameras) - 2) and spread[1] > _MIN_HORIZON_SPREAD
    return axes[2] * np.sign(axes[2] @ up) if is_agreed else up


def _refined_vertical(
    up: np.ndarray,
    up_std: float,
    level: Float[np.ndarray, "L 3"],
    soles: Float[np.ndarray, "T F 3"],
    depths: np.ndarray,
    load: np.ndarray,
) -> np.ndarray:
    """Tilts `up` to fit what should be level, and the footprints' plane as far as their spread over the floor tells."""
    across = np.linalg.svd(up[None])[2][1:]
    places = soles.reshape(-1, 3) @ across.T
    load = load.ravel()
    # A foot that rests on one spot for long is still one footprint.
    cell = np.unique(np.round(places / _FOOTPRINT_SIDE), axis=0, return_inverse=True)[1]
    precision = np.r_[np.ones(len(level)), load / (np.bincount(cell, load)[cell] + 0.3 * load.max(initial=0))]
    design = np.r_[
        np.pad(level @ across.T, ((0, 0), (0, 1))), np.pad(places, ((0, 0), (0, 1)), constant_values=1) / _FLOOR_STD
    ]
    heights = np.r_[level @ up, (soles @ up - depths).ravel() / _FLOOR_STD]
    start = precision * np.r_[cauchy_weights(heights[: len(level)], _OUTLIER_SCALES[-1]), np.ones(len(load))]
    prior = np.diag([up_std**-2, up_std**-2, 0])

    def fit_plane(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        plane = np.linalg.lstsq(design.T @ (weights[:, None] * design) + prior, design.T @ (weights * heights))[0]
        return plane, heights - design @ plane, precision

    plane, _ = reweighted(fit_plane, start, _OUTLIER_SCALES)
    return unit(up - plane[:2] @ across)
