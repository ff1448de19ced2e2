"""What is assumed of a camera before it is calibrated."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from hpejax.multiview.bearings import BODY_RADIUS, length
from hpejax.structures import CameraRig
from hpejax.tracking.people import center_and_radius

_TYPICAL_FOCAL = 0.85  # In the image's longer sides: between a phone's main camera and a machine-vision lens.
_TYPICAL_DISTANCE = 4.5  # Metres. It gives the focal length where the image's size is not known.
_VIDEO_SIZES = ((640, 480), (1280, 720), (1920, 1080), (2560, 1440), (3840, 2160))
_MAX_AIMING_ERROR = 0.2  # Radians.
_POSE_STD = (1.0,) * 3 + (10.0,) * 3  # Radians and metres. They only damp a step, and fix the world's free axes.
# Of the focal length's log, the principal point in focal lengths, and OpenCV's k1 and k2.
_LENS_STD = (0.35, 0.006, 0.006, 0.06, 0.02)
_LENS_STD_WITHOUT_SIZE = (0.4, 0.06, 0.06, 0.06, 0.02)


class CameraPrior(NamedTuple):
    """What an adjustment may change of V cameras, and how far.

    Attributes:
        lens: the expected `lens_parameters`.
        std: of a rotation, a translation and those. It is 0 for what is given.
        sways: the camera is hand-held.
    """

    lens: Float[np.ndarray, "V 5"]
    std: Float[np.ndarray, "V 11"]
    sways: Bool[np.ndarray, " V"]

    @classmethod
    def concatenate(cls, priors: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*priors, strict=True)))

    def fixed(self) -> Self:
        return self._replace(std=np.zeros_like(self.std))


def first_guess(
    known: CameraRig, keypoints: Sequence[Float[np.ndarray, "*batch J 3"]]
) -> tuple[CameraRig, CameraPrior]:
    """The cameras with typical values in place of what is not known, given each one's detections.

    One whose extrinsics are not known stands at the origin.
    """
    matrix = known.matrix.copy()
    std = np.zeros((len(known), 11))
    for view in np.flatnonzero(np.isnan(matrix).any(axis=(1, 2))).tolist():
        size = known.size[view]
        has_size = np.isfinite(size).all()
        focal, center = _lens_of_size(size) if has_size else _lens_of_people(keypoints[view])
        matrix[view] = [[focal, 0, center[0]], [0, focal, center[1]], [0, 0, 1]]
        std[view, 6:] = _LENS_STD if has_size else _LENS_STD_WITHOUT_SIZE
    is_placed = np.isfinite(known.rotation).all(axis=(1, 2))
    std[~is_placed, :6] = _POSE_STD
    rig = dataclasses.replace(
        known,
        matrix=matrix,
        distortion=np.nan_to_num(known.distortion),
        rotation=np.where(is_placed[:, None, None], known.rotation, np.eye(3)),
        translation=np.nan_to_num(known.translation),
    )
    return rig, CameraPrior(lens_parameters(rig), std, np.zeros(len(rig), bool))


def _lens_of_size(size: Float[np.ndarray, " 2"]) -> tuple[float, Float[np.ndarray, " 2"]]:
    return _TYPICAL_FOCAL * size.max(), (size - 1) / 2


def _lens_of_people(keypoints: Float[np.ndarray, "*batch J 3"]) -> tuple[float, Float[np.ndarray, " 2"]]:
    """Cameras are aimed near the people. If a usual video size holds them near its middle, it is likely the size."""
    centers, radii = center_and_radius(keypoints)
    focal = _TYPICAL_DISTANCE * np.median(radii[radii > 0]) / BODY_RADIUS
    center = np.percentile(centers[radii > 0], [5, 95], axis=0).mean(axis=0)
    least, most = np.percentile(keypoints[keypoints[..., 2] > 0][:, :2], [1, 99], axis=0)
    sizes = np.r_[_VIDEO_SIZES, np.fliplr(_VIDEO_SIZES)]
    misses = np.where(((least >= 0) & (most <= sizes)).all(axis=1), length(sizes / 2 - center), np.inf)
    if misses.min() > _MAX_AIMING_ERROR * focal:
        return focal, center
    focal_of_size, center = _lens_of_size(sizes[misses.argmin()])
    return np.sqrt(focal * focal_of_size), center


def lens_parameters(rig: CameraRig) -> Float[np.ndarray, "V 5"]:
    """The focal length's log, the principal point, k1 and k2."""
    return np.column_stack([np.log(rig.focal[:, 0]), rig.center, rig.distortion[:, :2]])


def with_lens_step(rig: CameraRig, step: Float[np.ndarray, "V 5"]) -> CameraRig:
    """The principal point's step is in focal lengths."""
    matrix = rig.matrix.copy()
    matrix[:, :2, 2] += step[:, 1:3] * rig.focal
    matrix[:, :2, :2] *= np.exp(step[:, 0, None, None])
    return dataclasses.replace(rig, matrix=matrix, distortion=rig.distortion + np.pad(step[:, 3:], ((0, 0), (0, 3))))
