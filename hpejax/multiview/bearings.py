"""What one detection says about a person in the world, and how well two cameras' detections agree.

Lengths are in metres for a person of `DEFAULT_HEIGHT`, so they do not depend on anybody's size or distance.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from hpejax.structures import CameraRig
from hpejax.tracking.people import center_and_radius

BODY_RADIUS = 0.45  # The RMS distance of a person's joints from their centre, in an image.
MIN_JOINTS = 4

# Two detections are as likely to be of two people as of one at these differences. Between real cameras, one person's
# are about half as large, and two people's over twice.
EPIPOLAR_LIMIT = 0.05
_SHAPE_LIMIT = 0.22
_PLACE_LIMIT = 0.25  # As a share of the distance from the cameras.
_SHAPE_WEIGHT = 0.7  # A lifter's errors have heavier tails than a detector's.
_EPIPOLAR_FLOOR = 0.005  # Smaller errors prove no more.
_SHAPE_FLOOR = 0.06
_MAX_EPIPOLAR_ERROR = 0.2  # Of one joint, which may be an outlier.

_CENTER_STD = 0.03  # Of a body's centre, across the line of sight.
_DISTANCE_STD = 0.05  # Along it, as a share of the distance, if the person's size is known.
SIZE_STD = 0.25  # Of people's sizes, as a share of the main person's.
_SIZES = (0.35, 2.5)


class Bearings(NamedTuple):
    """In the world's axes.

    Attributes:
        rays: the direction of each joint from the camera.
        weight: its confidence. All are 0 where there is nobody.
        shape: the lifter's joints about their centre; 0 without a lifter.
        offset: from the camera to that centre.
    """

    rays: Float[np.ndarray, "*batch J 3"]
    weight: Float[np.ndarray, "*batch J"]
    shape: Float[np.ndarray, "*batch J 3"]
    offset: Float[np.ndarray, "*batch 3"]

    @classmethod
    def of(
        cls, rig: CameraRig, keypoints: Float[np.ndarray, "*batch V J 3"], shapes: Float[np.ndarray, "*batch V J 3"]
    ) -> Self:
        """`shapes` are in the axes of cameras that look straight at the person."""
        present = keypoints[..., 2:] > 0
        rays = rig.rays(np.where(present, keypoints[..., :2], rig.center[:, None]))
        in_camera = rays @ rig.rotation.mT
        axis = unit(np.sum(in_camera * present, axis=-2) + np.array([0, 0, 1e-9]))
        camera_from_sight = rotation_between(np.array([0.0, 0, 1]), axis)
        in_sight = in_camera @ camera_from_sight
        center, radius = center_and_radius(np.concatenate([in_sight[..., :2] / in_sight[..., 2:], present], axis=-1))
        shapes = shapes - shapes.mean(axis=-2, keepdims=True)
        shape_center, shape_radius = center_and_radius(np.concatenate([shapes[..., :2], present], axis=-1))
        is_seen = (radius > 0) & (present.sum(axis=(-2, -1)) >= min(MIN_JOINTS, present.shape[-2]))
        distance = (np.where(shape_radius > 0, shape_radius, BODY_RADIUS) / np.where(is_seen, radius, 1))[..., None]
        offset = np.concatenate([center * distance - shape_center, distance], axis=-1)
        sight_from_world = camera_from_sight.mT @ rig.rotation
        offset = (offset[..., None, :] @ sight_from_world)[..., 0, :]
        parts = rays, keypoints[..., 2] * is_seen[..., None], shapes @ sight_from_world, offset
        return cls(*(part.astype(np.float32) for part in parts))

    def at(self, *index: Any) -> Self:
        """Indexes the leading axes."""
        return type(self)(*(part[index] for part in self))

    @property
    def seen(self) -> Bool[np.ndarray, "*batch"]:
        return np.asarray(self.weight.any(axis=-1))

    @property
    def distance(self) -> Float[np.ndarray, "*batch"]:
        return length(self.offset)

    def mean_shape(self) -> Float[np.ndarray, "*batch J 3"]:
        """Over the last leading axis, which is the cameras'. A view counts by how much of the person it sees."""
        weight = self.weight.sum(axis=-1)[..., None, None] ** 2
        return np.sum(self.shape * weight, axis=-3) / np.maximum(weight.sum(axis=-3), 1e-9)


class Location(NamedTuple):
    center: Float[np.ndarray, "*batch 3"]
    size: Float[np.ndarray, "*batch"]  # Over `DEFAULT_HEIGHT`.
    covariance: Float[np.ndarray, "*batch 3 3"]  # Of the centre.

    def at(self, *index: Any) -> Self:
        return type(self)(*(part[index] for part in self))


def locate(rig: CameraRig, bearings: Bearings, size: float = 1.0, size_std: float = SIZE_STD) -> Location:
    """Where the person is, and how large, by their direction and apparent size in each camera (the last axis)."""
    offset = bearings.offset.astype(float)
    distance = length(offset)[..., None, None]
    along = offset[..., :, None] * offset[..., None, :] / distance**2
    precision = (np.eye(3) - along) / _CENTER_STD**2 + along / (_DISTANCE_STD * distance) ** 2
    precision *= bearings.seen[..., None, None]
    jacobian = np.concatenate([np.broadcast_to(np.eye(3), along.shape), -offset[..., None]], axis=-1)
    weighted = jacobian.mT @ precision
    matrix = np.sum(weighted @ jacobian, axis=-3) + np.diag([1e-6, 1e-6, 1e-6, size_std**-2])
    target = np.sum(weighted @ rig.position[..., None], axis=-3) + np.c_[[0, 0, 0, size / size_std**2]]
    covariance = np.linalg.inv(matrix)
    solution = (covariance @ target)[..., 0]
    return Location(solution[..., :3], solution[..., 3].clip(*_SIZES), covariance[..., :3, :3])


def epipolar_error(
    baseline: Float[np.ndarray, " 3"], first: Bearings, second: Bearings, *, sways: bool = False
) -> Float[np.ndarray, "*batch"]:
    """The mean Sampson distance of the joints that both see; NaN if those are too few. The bearings broadcast.

    Args:
        baseline: from the first camera to the second.
        sways: a camera is hand-held, so a shift of the whole person does not count.
    """
    direction = unit(baseline).astype(np.float32)
    sine, other_sine = (np.abs(1 - (bearings.rays @ direction) ** 2) for bearings in (first, second))
    gradient = sine / second.distance[..., None] ** 2 + other_sine / first.distance[..., None] ** 2
    errors = dot(np.cross(direction, first.rays), second.rays) / np.sqrt(gradient + 1e-12)
    weights = first.weight * second.weight
    if sways:
        errors -= _mean(errors, weights)[..., None]
    mean = _mean(np.minimum(np.abs(errors), _MAX_EPIPOLAR_ERROR), weights)
    is_enough = np.einsum("...j->...", np.sign(weights)) >= min(MIN_JOINTS, weights.shape[-1])
    return np.where(is_enough, np.hypot(mean, _EPIPOLAR_FLOOR), np.nan)


def affinity(
    baseline: Float[np.ndarray, " 3"], first: Bearings, second: Bearings, *, sways: bool = False
) -> Float[np.ndarray, "*batch"]:
    """Positive where two detections are more likely one person than two, roughly as a log ratio; NaN if unknown.

    The rays must meet. If there is a lifter, both must also give one shape, and one size at the place where they meet.
    """
    score = np.log(EPIPOLAR_LIMIT / epipolar_error(baseline, first, second, sways=sways))
    if not first.shape.any():
        return score
    shape_error = _mean(length(first.shape - second.shape), first.weight * second.weight)
    apart = first.offset - second.offset
    distance = (first.distance + second.distance) / 2
    prior = (_DISTANCE_STD * distance / SIZE_STD) ** 2
    size = ((apart @ baseline + prior) / (dot(apart, apart) + prior)).clip(*_SIZES)
    place_error = length(apart - baseline / size[..., None]) / distance
    shape_score = np.log(_SHAPE_LIMIT / np.hypot(shape_error, _SHAPE_FLOOR))
    return score + _SHAPE_WEIGHT * shape_score - np.log1p((place_error / _PLACE_LIMIT) ** 2)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return dot(values, weights) / np.maximum(np.einsum("...j->...", weights), 1e-9)


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...a,...a->...", first, second)


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(length(vectors), 1e-12)[..., None]


def rotation_between(
    source: Float[np.ndarray, "*#batch 3"], target: Float[np.ndarray, "*#batch 3"]
) -> Float[np.ndarray, "*batch 3 3"]:
    """The smallest rotation that takes one unit vector to another."""
    quaternions = np.concatenate([np.cross(source, target), 1 + dot(source, target)[..., None]], axis=-1)
    return Rotation.from_quat(quaternions.reshape(-1, 4)).as_matrix().reshape(*quaternions.shape[:-1], 3, 3)


def best_rotation(products: Float[np.ndarray, "*batch 3 3"]) -> Float[np.ndarray, "*batch 3 3"]:
    """Kabsch's rotation from source to target points, given the sum of their outer products, target by source."""
    left, _, right = np.linalg.svd(products)
    left[..., -1] *= np.linalg.det(left @ right)[..., None]
    return left @ right


def resect(
    camera: CameraRig, own: Bearings, shape: Float[np.ndarray, "N J 3"], place: Location
) -> tuple[CameraRig, Float[np.ndarray, " N"]]:
    """One camera, roughly placed so that its N poses lie on the world's; and each one's mean squared difference."""
    rotation = best_rotation(np.einsum("nja,njb->ab", shape, own.shape))
    position = np.median(place.center - place.size[:, None] * own.offset @ rotation.T, axis=0)
    turned = camera.rotation @ rotation.T
    errors = np.sum((own.shape @ rotation.T - shape) ** 2, axis=-1).mean(axis=-1)
    return dataclasses.replace(camera, rotation=turned, translation=-turned @ position), errors
