"""Finds the vertical and the floor from the people alone, as cameras are rarely level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from hpejax.geometry.robust import cauchy_weights, reweighted
from hpejax.skeletons import Skeleton, anatomy

# How far above the floor each joint is when the foot is flat, in metres.
_SOLE_DEPTH = {"ankle": 0.075, "heel": 0.03, "big_toe": 0.025, "small_toe": 0.025, "foot": 0.03}
# Each part's share of the body's mass, spread over the joints at its ends.
_MASS = {"hip": 0.17, "shoulder": 0.185, "elbow": 0.022, "wrist": 0.013, "knee": 0.07, "ankle": 0.04}
_ANKLE_TO_MIDFOOT = 0.05
_SMOOTHING_SECONDS = 0.04
_PLANTED_SPEED = 0.25  # Metres a second.
_LIFTED_HEIGHT = 0.15
_FLOOR_QUANTILE = 0.35  # Under the median, as a loaded foot may have its heel raised.
_LOWEST_PERCENTILE = 5  # Without feet, the lowest joint is under the floor in so many percent of the frames.
_BALANCE_STD = 0.06  # Radians, of the vertical that balance gives.
_FLOOR_STD = 0.02  # Metres, of one footprint's height.
_FOOTPRINT_SIDE = 0.25
_FOOTPRINT_OUTLIER_SCALES = (0.2, 0.1, 0.05, 0.03, 0.03)


class Ground(NamedTuple):
    """A point in the level world is rotation @ point + shift."""

    rotation: Float[np.ndarray, "3 3"]
    shift: Float[np.ndarray, "3"]


def find_ground(
    people: Sequence[Float[np.ndarray, "T J 3"]], skeleton: Skeleton, fps: float, camera_up: Float[np.ndarray, " 3"]
) -> Ground:
    """The world with y up, everybody's floor at 0, and the first person starting over the origin, facing along x.

    Without feet in the skeleton, the cameras' mean up is the vertical and the lowest point is on the floor.
    """
    feet = _by_part(_SOLE_DEPTH, skeleton)
    mass = _by_part(_MASS, skeleton)
    points = np.concatenate(people)
    up = _unit(camera_up)
    if feet and mass:
        soles = points[:, list(feet)]
        depths = np.array(list(feet.values()))
        center = np.average(points[:, list(mass)], axis=1, weights=list(mass.values()))
        planted = np.concatenate([_planted(person[:, list(feet)], fps) for person in people])
        if len(feet) == 2:  # Ankles alone: the weight rests in front of them.
            center -= _ANKLE_TO_MIDFOOT * _unit(np.cross(center - soles.mean(axis=1), _rightward(points, skeleton)))
        up, load = _balance(center, soles, depths, planted)
        up = _floor_normal(soles, depths, load, up)
        floor = np.quantile(soles @ up - depths, _FLOOR_QUANTILE, weights=load, method="inverted_cdf")
    else:
        floor = np.percentile(np.min(points @ up, axis=1), _LOWEST_PERCENTILE)

    right = _rightward(points[0], skeleton) if skeleton.mirror_pairs else np.eye(3)[np.abs(up).argmin()]
    forward = _unit(np.cross(up, right))
    rotation = np.stack([forward, up, np.cross(forward, up)])
    start = rotation @ points[0, list(skeleton.root) or slice(None)].mean(axis=0)
    return Ground(rotation, -np.array([start[0], floor, start[2]]))


def _planted(soles: Float[np.ndarray, "T F 3"], fps: float) -> Float[np.ndarray, "T F"]:
    """From 1 for a foot joint at rest, down to 0."""
    if len(soles) < 2:
        return np.ones(soles.shape[:2])
    steady = ndimage.gaussian_filter1d(soles, _SMOOTHING_SECONDS * fps, axis=0, mode="nearest")
    return cauchy_weights(fps * np.linalg.norm(np.gradient(steady, axis=0), axis=-1), _PLANTED_SPEED) ** 2


def _by_part(table: dict[str, float], skeleton: Skeleton) -> dict[int, float]:
    named = {f"{side}_{part}": value for side in anatomy.SIDES for part, value in table.items()}
    return {joint: named[name] for joint, name in enumerate(skeleton.joints) if name in named}


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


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
        up = _unit(np.sum(share[..., None] * (center[:, None] - soles), axis=(0, 1)))
        heights = soles @ up - depths
        load = planted * np.exp(-(((heights - heights.min(axis=1, keepdims=True)) / _LIFTED_HEIGHT) ** 2))
    return up, load


def _floor_normal(
    soles: Float[np.ndarray, "T F 3"], depths: np.ndarray, load: np.ndarray, up: np.ndarray
) -> np.ndarray:
    """Tilts `up` towards the normal of the footprints' plane, as far as their spread over the floor can tell."""
    across = np.linalg.svd(up[None])[2][1:]
    places = soles.reshape(-1, 3) @ across.T
    heights = (soles @ up - depths).ravel()
    load = load.ravel()
    # A foot that rests on one spot for long is still one footprint.
    cell = np.unique(np.round(places / _FOOTPRINT_SIDE), axis=0, return_inverse=True)[1]
    precision = load / (np.bincount(cell, load)[cell] + 0.3 * load.max()) / _FLOOR_STD**2
    design = np.column_stack([places - np.average(places, axis=0, weights=load), np.ones(len(places))])
    prior = np.diag([_BALANCE_STD**-2, _BALANCE_STD**-2, 0])

    def fit_plane(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        plane = np.linalg.solve(design.T @ (weights[:, None] * design) + prior, design.T @ (weights * heights))
        return plane, heights - design @ plane, precision

    plane, _ = reweighted(fit_plane, precision, _FOOTPRINT_OUTLIER_SCALES)
    return _unit(up - plane[:2] @ across)
