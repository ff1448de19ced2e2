"""Calibrates static cameras from the people who move before them, by bundle adjustment.

Each camera's extrinsics, focal length and principal point are fitted so that the triangulated joints reproject well
and the bones keep their lengths. The unit of length is that of the poses it starts from.
"""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from hpejax.multiview.triangulation import robust_precision, triangulate
from hpejax.structures import CameraRig
from hpejax.structures.camera import unit_rays
from hpejax.tracking.people import center_and_radius, in_view

_SAMPLE_JOINTS = 2400
_MIN_SHARED_INSTANTS = 8
_ROUNDS = 3
# In metres.
_TYPICAL_DISTANCE = 4.5
_TYPICAL_NOISE = 0.015
_MIN_NOISE = 0.002  # Keeps exact keypoints from outweighing every prior.
_TYPICAL_BONE = 0.35
_BONE_NOISE_RATIO = 1.5  # A bone has two noisy ends.
# How far a camera may be from the first guess: its rotation in radians, where the stage's centre is in its image
# (in focal lengths), the logs of its magnification and focal length, and its principal point (in focal lengths).
_CAMERA_STD = np.array([0.08, 0.08, 0.08, 1.0, 1.0, 1.0, 0.4, 0.1, 0.1])
_PROPORTION_STD = 0.04  # Of a bone's mean length, as a share of what the instants fused one by one give.


class Calibration(NamedTuple):
    """`noise` is the detector's median reprojection error, as a length at the person."""

    rig: CameraRig
    noise: float


def calibrate(
    keypoints: Float[np.ndarray, "N V J 3"],
    poses: Float[np.ndarray, "N J 3"],
    rotations: Float[np.ndarray, "N V 3 3"],
    track: Int[np.ndarray, " N"],
    bones: Int[np.ndarray, "B 2"],
    persistence: float,
) -> Calibration | None:
    """The cameras, from instants fused one by one. None if a camera shares too few of them.

    Args:
        poses: centred, in about metres.
        rotations: camera from pose.
        track: rows with one value show one person.
        bones: the joint pairs whose distance is fixed for a person.
        persistence: for how many rows an error of the detector lasts. So many count as one observation.
    """
    seen = in_view(keypoints)
    reference = seen.sum(axis=0).argmax()
    shared = seen & seen[:, reference, None]
    if shared.sum(axis=0).min() < _MIN_SHARED_INSTANTS:
        return None
    rows = np.flatnonzero(seen[:, reference] & (seen.sum(axis=1) > 1))
    sample_weight = np.sqrt(min(1, max(len(rows) * poses.shape[1] / _SAMPLE_JOINTS, 1) / persistence))
    rows = np.random.default_rng(0).permutation(rows)[: _SAMPLE_JOINTS // poses.shape[1]]
    guess = _Guess.of(keypoints, poses[:, None] @ rotations.mT, rotations @ rotations[:, reference, None].mT, shared)
    keypoints = keypoints[rows].astype(float)
    track = np.unique(track[rows], return_inverse=True)[1]
    confidence = keypoints[..., 2] * (np.count_nonzero(keypoints[..., 2], axis=1) > 1)[:, None]
    pixel_length = 1 / _placement(poses[rows, None] @ rotations[rows].mT, keypoints)[1][..., None, None]
    known = confidence.any(axis=1)[:, bones].all(axis=-1)
    same_track = track == np.arange(track.max() + 1)[:, None]

    def proportions(lengths: np.ndarray) -> np.ndarray:
        means = lengths.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        return means / max(means.sum(), 1e-9)

    expected = proportions(_lengths(poses[rows], bones) * known)

    def residuals(delta: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the reprojections, of each bone from its person's mean, and of the means from `expected`."""
        rig = guess.rig(delta)
        points = triangulate(rig, keypoints, weights)
        lengths = _lengths(points, bones) * known
        means = (same_track @ lengths / np.maximum(same_track @ (known * 1.0), 1))[track] * known
        # Relative to the bones' mean, or a smaller world would always fit better.
        stretch = (lengths - means) * _TYPICAL_BONE * known.sum() / max(lengths.sum(), 1e-9)
        disproportion = (proportions(lengths) - expected) / np.maximum(expected, 1e-9)
        return (rig.project(points) - keypoints[..., :2]) * pixel_length, stretch, disproportion

    def weighted_residuals(delta: np.ndarray, weights: np.ndarray, bone_weights: np.ndarray) -> np.ndarray:
        errors, stretch, disproportion = residuals(delta, weights)
        observed = [errors * np.sqrt(weights)[..., None], stretch * np.sqrt(bone_weights)]
        priors = [disproportion / _PROPORTION_STD, delta]
        return np.concatenate([sample_weight * part.ravel() for part in observed] + priors)

    delta = np.zeros(len(_CAMERA_STD) * seen.shape[1])
    weights = (confidence / _TYPICAL_NOISE) ** 2
    for round_ in range(_ROUNDS + 1):
        errors, stretch, _ = residuals(delta, weights)
        distances = np.linalg.norm(errors, axis=-1)
        noise = max(float(np.median(distances[confidence > 0])), _MIN_NOISE)
        if round_ < _ROUNDS:
            weights = robust_precision(distances, confidence, noise)
            bone_weights = robust_precision(np.abs(stretch), known, max(_BONE_NOISE_RATIO * noise, _TYPICAL_NOISE))
            delta = least_squares(weighted_residuals, delta, args=(weights, bone_weights), max_nfev=5, ftol=1e-3).x
    return Calibration(guess.rig(delta), noise)


def place(
    rig: CameraRig, shapes: Float[np.ndarray, "N V J 3"], keypoints: Float[np.ndarray, "N V J 3"]
) -> Float[np.ndarray, "N J 3"]:
    """Poses in the world, from poses as each camera would see them if it looked straight at them."""
    center, magnification = _placement(shapes, keypoints)
    aim = _rotation_to_ray(unit_rays((center - rig.center) / rig.focal))
    offset = np.array([0, 0, 1]) * (rig.focal[:, 0] / magnification)[..., None, None]
    placed = (shapes + offset) @ aim.mT @ rig.rotation + rig.position[:, None]
    seen = in_view(keypoints)[..., None, None]
    return np.sum(placed * seen, axis=1) / np.maximum(seen.sum(axis=1), 1)


class _Guess(NamedTuple):
    """Cameras by how they see the stage's centre. The images fix that well, whatever the lens turns out to be."""

    rotation: Rotation  # Of a camera at the same place that looks straight at the centre.
    center: Float[np.ndarray, "V 2"]
    magnification: Float[np.ndarray, " V"]

    @classmethod
    def of(cls, keypoints: np.ndarray, shapes: np.ndarray, relative: np.ndarray, usable: np.ndarray) -> Self:
        center, magnification = _placement(shapes, keypoints)
        views = range(usable.shape[1])
        return cls(
            Rotation.concatenate([Rotation.from_matrix(relative[usable[:, v], v]).mean() for v in views]),
            np.array([center[usable[:, v], v].mean(axis=0) for v in views], float),
            np.array([np.median(magnification[usable[:, v], v]) for v in views], float),
        )

    def rig(self, delta: Float[np.ndarray, " V*9"]) -> CameraRig:
        """The cameras at so many standard deviations from the guess."""
        change = delta.reshape(-1, len(_CAMERA_STD)) * _CAMERA_STD
        unit = self.magnification * _TYPICAL_DISTANCE
        looking = (Rotation.from_rotvec(change[:, :3]) * self.rotation).as_matrix()
        center, principal_point = (self.center + unit[:, None] * part for part in (change[:, 3:5], change[:, 7:]))
        focal = unit * np.exp(change[:, 6])
        distance = focal / (self.magnification * np.exp(change[:, 5]))
        ray = unit_rays((center - principal_point) / focal[:, None])
        matrix = np.tile(np.eye(3), (len(focal), 1, 1))
        matrix[:, [0, 1], [0, 1]] = focal[:, None]
        matrix[:, :2, 2] = principal_point
        return dataclasses.replace(
            CameraRig.uncalibrated(len(focal)),
            matrix=matrix,
            distortion=np.zeros((len(focal), 5)),
            rotation=_rotation_to_ray(ray) @ looking,
            translation=distance[:, None] * ray,
        )


def _placement(
    shapes: Float[np.ndarray, "N V J 3"], keypoints: Float[np.ndarray, "N V J 3"]
) -> tuple[Float[np.ndarray, "N V 2"], Float[np.ndarray, "N V"]]:
    """The pixel of each shape's origin, and the magnification: pixels to a unit of length there."""
    center, radius = center_and_radius(keypoints)
    shape_center, shape_radius = center_and_radius(np.concatenate([shapes[..., :2], keypoints[..., 2:]], axis=-1))
    magnification = np.divide(radius, shape_radius, out=np.ones_like(shape_radius), where=radius * shape_radius > 0)
    return center - magnification[..., None] * shape_center, magnification


def _lengths(points: Float[np.ndarray, "N J 3"], bones: Int[np.ndarray, "B 2"]) -> Float[np.ndarray, "N B"]:
    return np.linalg.norm(points[:, bones[:, 0]] - points[:, bones[:, 1]], axis=-1)


def _rotation_to_ray(rays: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3 3"]:
    """The smallest rotation that takes the optical axis to each unit ray."""
    quaternions = np.stack([-rays[..., 1], rays[..., 0], 0 * rays[..., 2], 1 + rays[..., 2]], axis=-1)
    return Rotation.from_quat(quaternions.reshape(-1, 4)).as_matrix().reshape(*rays.shape, 3)
