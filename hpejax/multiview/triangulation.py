"""Points from the rays of calibrated cameras, and their reprojection errors."""

import numpy as np
from jaxtyping import Float

from hpejax.geometry.robust import cauchy_weights
from hpejax.structures import CameraRig
from hpejax.structures.camera import NEAR_PLANE

OUTLIER_SCALE = 2.5  # The Cauchy scale, in multiples of the detector's median error.

_MIN_NOISE = 0.002  # Metres. It keeps exact keypoints from outweighing every prior.
_TYPICAL_NOISE = 0.025
_RIDGE = 1e-3  # Keeps a point that has under two rays finite.


def triangulate(
    rig: CameraRig, keypoints: Float[np.ndarray, "N V J 3"], weights: Float[np.ndarray, "N V J"]
) -> Float[np.ndarray, "N J 3"]:
    """The points with the least weighted squared distance from their rays. Weights are in 1 / metres squared."""
    matrix, target = ray_equations(rig, keypoints, weights)
    return np.linalg.solve(matrix + _RIDGE * np.eye(3), target[..., None])[..., 0]


def ray_equations(
    rig: CameraRig, keypoints: Float[np.ndarray, "N V J 3"], weights: Float[np.ndarray, "N V J"]
) -> tuple[Float[np.ndarray, "N J 3 3"], Float[np.ndarray, "N J 3"]]:
    """The normal equations A x = b of `triangulate`, for adding other terms to."""
    rays = rig.rays(keypoints[..., :2]).swapaxes(1, 2)
    weights = weights.swapaxes(1, 2)
    position = rig.position
    weighted = (weights[..., None] * rays).mT
    along = np.einsum("njva,va->njv", rays, position)[..., None]
    matrix = weights.sum(axis=-1)[..., None, None] * np.eye(3) - weighted @ rays
    return matrix, weights @ position - (weighted @ along)[..., 0]


def reprojection_errors(
    rig: CameraRig, points: Float[np.ndarray, "N J 3"], keypoints: Float[np.ndarray, "N V J 3"]
) -> Float[np.ndarray, "N V J"]:
    """How far each detection is from its point's image, as a length at the point."""
    depth = np.einsum("nja,va->nvj", points, rig.rotation[:, 2]) + rig.translation[:, 2:]
    pixels = np.linalg.norm(rig.project(points) - keypoints[..., :2], axis=-1)
    return pixels * np.maximum(depth, NEAR_PLANE) / rig.focal[:, :1]


def robust_precision(errors: np.ndarray, confidence: np.ndarray, noise: float | np.ndarray) -> np.ndarray:
    """The weight of each observation, for errors with heavy tails whose median is `noise`."""
    return (confidence / noise) ** 2 * cauchy_weights(errors, OUTLIER_SCALE * noise)


def unfitted_errors(
    errors: Float[np.ndarray, "N V J"], confidence: Float[np.ndarray, "N V J"]
) -> Float[np.ndarray, "N V J"]:
    """The detector's errors, of which triangulation hides three coordinates in 2 V. NaN for under two views."""
    coordinates = 2 * np.count_nonzero(confidence, axis=1, keepdims=True)
    return np.where(
        (confidence > 0) & (coordinates > 2), errors * np.sqrt(coordinates / np.abs(coordinates - 3)), np.nan
    )


def detector_noise(errors: Float[np.ndarray, "N V J"], confidence: Float[np.ndarray, "N V J"]) -> float:
    """The detector's median error, from reprojection errors."""
    unfitted = unfitted_errors(errors, confidence)
    known = unfitted[np.isfinite(unfitted)]
    return max(float(np.median(known)), _MIN_NOISE) if len(known) else _TYPICAL_NOISE
