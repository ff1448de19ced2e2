"""Calibrates static cameras from the person who moves before them.

Each camera's rotation, place, focal length and principal point are fitted so that the triangulated joints
reproject well and the bones keep their lengths. The unit of length is that of the poses it starts from.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from hpejax.tracking.people import center_and_radius, in_view

_SAMPLE_JOINTS = 2400
_USUAL_DISTANCE = 4.5
_USUAL_NOISE = 0.015
# How far a camera may be from the first guess: its turn in radians, where the stage's centre is in its image
# (in focal lengths), the logs of its zoom and focal length, and its principal point (in focal lengths).
_CAMERA_SPREAD = np.array([0.08, 0.08, 0.08, 1.0, 1.0, 1.0, 0.4, 0.1, 0.1])
_PROPORTION_SPREAD = 0.04  # Of a bone's mean length, as a share of what the instants fused one by one give.


class Rig(NamedTuple):
    """V pinhole cameras."""

    camera_from_world: Float[np.ndarray, "V 3 3"]
    position: Float[np.ndarray, "V 3"]
    focal: Float[np.ndarray, " V"]
    principal: Float[np.ndarray, "V 2"]

    def project(self, points: Float[np.ndarray, "N J 3"]) -> tuple[Float[np.ndarray, "N V J 2"], np.ndarray]:
        """Pixels, and the length that one pixel spans at each point."""
        seen = (points[:, None] - self.position[:, None]) @ self.camera_from_world.mT
        pixel = np.maximum(seen[..., 2:], 0.1) / self.focal[:, None, None]
        return seen[..., :2] / pixel + self.principal[:, None], pixel

    def errors(self, points: Float[np.ndarray, "N J 3"], keypoints: Float[np.ndarray, "N V J 3"]) -> np.ndarray:
        """How far each detection is from its point, as a length at the point."""
        pixels, pixel = self.project(points)
        return np.linalg.norm((pixels - keypoints[..., :2]) * pixel, axis=-1)

    def ray_equations(
        self, keypoints: Float[np.ndarray, "N V J 3"], weights: Float[np.ndarray, "N V J"]
    ) -> tuple[Float[np.ndarray, "N J 3 3"], Float[np.ndarray, "N J 3"]]:
        """A and b of A x = b, whose solution has the least weighted squared distance from a joint's rays."""
        rays = _directions(keypoints[..., :2], self.focal[:, None], self.principal[:, None]) @ self.camera_from_world
        rays, weights = rays.swapaxes(1, 2), weights.swapaxes(1, 2)
        weighted = (weights[..., None] * rays).mT
        along = np.einsum("njva,va->njv", rays, self.position)[..., None]
        matrix = weights.sum(axis=-1)[..., None, None] * np.eye(3) - weighted @ rays
        return matrix, weights @ self.position - (weighted @ along)[..., 0]

    def place(self, shapes: Float[np.ndarray, "N V J 3"], keypoints: Float[np.ndarray, "N V J 3"]) -> np.ndarray:
        """Poses in the world, from poses as each camera would see them if it looked straight at them."""
        center, zoom = _placement(shapes, keypoints)
        aim = _aim(_directions(center, self.focal, self.principal))
        offset = np.array([0, 0, 1]) * (self.focal / zoom)[..., None, None]
        placed = (shapes + offset) @ aim.mT @ self.camera_from_world + self.position[:, None]
        seen = in_view(keypoints)[..., None, None]
        return np.sum(placed * seen, axis=1) / np.maximum(seen.sum(axis=1), 1)


def robust_weights(errors: np.ndarray, confidence: np.ndarray, noise: float) -> np.ndarray:
    """The precision of each detection, under errors with heavy tails."""
    return (confidence / noise) ** 2 / (1 + (errors / (2.5 * noise)) ** 2)


def calibrate(
    keypoints: Float[np.ndarray, "N V J 3"],
    poses: Float[np.ndarray, "N J 3"],
    rotations: Float[np.ndarray, "N V 3 3"],
    track: Int[np.ndarray, " N"],
    bones: Int[np.ndarray, "B 2"],
    persistence: float,
) -> tuple[Rig, float] | None:
    """The rig and the detector's noise, from instants fused one by one. None if a camera shares too few of them.

    Args:
        poses: centred, in about metres.
        track: rows with one value show one person.
        bones: the joint pairs whose distance is fixed for a person.
        persistence: for how many rows an error of the detector lasts. So many count as one observation.
    """
    seen = in_view(keypoints)
    reference = seen.sum(axis=0).argmax()
    shared = seen & seen[:, reference, None]
    if shared.sum(axis=0).min() < 8:
        return None
    rows = np.flatnonzero(seen[:, reference] & (seen.sum(axis=1) > 1))
    worth = np.sqrt(min(1, max(len(rows) * poses.shape[1] / _SAMPLE_JOINTS, 1) / persistence))
    rows = np.random.default_rng(0).permutation(rows)[: _SAMPLE_JOINTS // poses.shape[1]]
    guess = _Guess.of(keypoints, poses[:, None] @ rotations.mT, rotations @ rotations[:, reference, None].mT, shared)
    keypoints, track = keypoints[rows].astype(float), np.unique(track[rows], return_inverse=True)[1]
    confidence = keypoints[..., 2] * (np.count_nonzero(keypoints[..., 2], axis=1) > 1)[:, None]
    pixel = 1 / _placement(poses[rows, None] @ rotations[rows].mT, keypoints)[1][..., None, None]
    known = confidence.any(axis=1)[:, bones].all(axis=-1)
    same_track = track == np.arange(track.max() + 1)[:, None]

    def proportions(lengths: np.ndarray) -> np.ndarray:
        means = lengths.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        return means / max(means.sum(), 1e-9)

    expected = proportions(_lengths(poses[rows], bones) * known)

    def misfit(change: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The reprojection errors, each bone's departure from its person's mean, and the means' from `expected`."""
        rig = guess.rig(change.reshape(-1, 9) * _CAMERA_SPREAD)
        matrix, target = rig.ray_equations(keypoints, weights)
        points = np.linalg.solve(matrix + 1e-3 * np.eye(3), target[..., None])[..., 0]
        lengths = _lengths(points, bones) * known
        usual = (same_track @ lengths / np.maximum(same_track @ (known * 1.0), 1))[track] * known
        # Relative to the bones' mean, or a smaller world would always fit better.
        stretch = (lengths - usual) * 0.35 * known.sum() / max(lengths.sum(), 1e-9)
        distortion = (proportions(lengths) - expected) / np.maximum(expected, 1e-9)
        return (rig.project(points)[0] - keypoints[..., :2]) * pixel, stretch, distortion

    def residuals(change: np.ndarray, weights: np.ndarray, bone_weights: np.ndarray) -> np.ndarray:
        errors, stretch, distortion = misfit(change, weights)
        scaled = [errors * np.sqrt(weights)[..., None], stretch * np.sqrt(bone_weights)]
        return np.concatenate([worth * part.ravel() for part in scaled] + [distortion / _PROPORTION_SPREAD, change])

    change, noise = np.zeros(9 * seen.shape[1]), _USUAL_NOISE
    weights = (confidence / noise) ** 2
    for fitting in (True, True, True, False):
        errors, stretch, _ = misfit(change, weights)
        distances = np.linalg.norm(errors, axis=-1)
        noise = max(float(np.median(distances[confidence > 0])), 0.002)
        if fitting:
            weights = robust_weights(distances, confidence, noise)
            bone_weights = robust_weights(np.abs(stretch), known, max(1.5 * noise, _USUAL_NOISE))
            change = least_squares(residuals, change, args=(weights, bone_weights), max_nfev=5, ftol=1e-3).x
    return guess.rig(change.reshape(-1, 9) * _CAMERA_SPREAD), noise


class _Guess(NamedTuple):
    """Cameras by how they see the stage's centre. The images fix that well, whatever the lens turns out to be."""

    rotation: Rotation  # Of a camera at the same place that looks straight at the centre.
    center: Float[np.ndarray, "V 2"]
    zoom: Float[np.ndarray, " V"]

    @classmethod
    def of(cls, keypoints: np.ndarray, shapes: np.ndarray, relative: np.ndarray, usable: np.ndarray) -> "_Guess":
        center, zoom = _placement(shapes, keypoints)
        views = range(usable.shape[1])
        return cls(
            Rotation.concatenate([Rotation.from_matrix(relative[usable[:, v], v]).mean() for v in views]),
            np.array([center[usable[:, v], v].mean(axis=0) for v in views], float),
            np.array([np.median(zoom[usable[:, v], v]) for v in views], float),
        )

    def rig(self, change: Float[np.ndarray, "V 9"]) -> Rig:
        unit = self.zoom * _USUAL_DISTANCE
        looking = (Rotation.from_rotvec(change[:, :3]) * self.rotation).as_matrix()
        center, principal = (self.center + unit[:, None] * part for part in (change[:, 3:5], change[:, 7:]))
        focal = unit * np.exp(change[:, 6])
        distance = focal / (self.zoom * np.exp(change[:, 5]))
        camera_from_world = _aim(_directions(center, focal, principal)) @ looking
        return Rig(camera_from_world, -distance[:, None] * looking[:, 2], focal, principal)


def _placement(
    shapes: Float[np.ndarray, "N V J 3"], keypoints: Float[np.ndarray, "N V J 3"]
) -> tuple[np.ndarray, np.ndarray]:
    """The pixel of each shape's origin, and pixels to a unit of length there."""
    center, radius = center_and_radius(keypoints)
    shape_center, shape_radius = center_and_radius(np.concatenate([shapes[..., :2], keypoints[..., 2:]], axis=-1))
    zoom = np.divide(radius, shape_radius, out=np.ones_like(shape_radius), where=radius * shape_radius > 0)
    return center - zoom[..., None] * shape_center, zoom


def _lengths(points: Float[np.ndarray, "N J 3"], bones: Int[np.ndarray, "B 2"]) -> Float[np.ndarray, "N B"]:
    return np.linalg.norm(points[:, bones[:, 0]] - points[:, bones[:, 1]], axis=-1)


def _directions(pixels: np.ndarray, focal: np.ndarray, principal: np.ndarray) -> np.ndarray:
    """Unit rays in a camera's axes."""
    flat = (pixels - principal) / focal[..., None]
    rays = np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)
    return rays / np.sqrt(np.einsum("...a,...a->...", rays, rays))[..., None]


def _aim(rays: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3 3"]:
    """The least rotation that takes the optical axis to each ray."""
    quaternions = np.stack([-rays[..., 1], rays[..., 0], 0 * rays[..., 2], 1 + rays[..., 2]], axis=-1)
    return Rotation.from_quat(quaternions.reshape(-1, 4)).as_matrix().reshape(*rays.shape, 3)
