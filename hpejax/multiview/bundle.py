"""Bundle adjustment on people: Gauss-Newton steps over cameras, lenses, bone lengths and poses.

The joints must reproject well, each person's bones keep their lengths, and the poses stay near the lifter's. The last
two decide what two cameras alone cannot, such as focal lengths. Poses are eliminated by the Schur complement.
"""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from hpejax.geometry.robust import cauchy_weights
from hpejax.multiview.bearings import Bearings, length, locate, unit
from hpejax.multiview.lenses import CameraPrior, lens_parameters, with_lens_step
from hpejax.multiview.triangulation import OUTLIER_SCALE, detector_noise, robust_precision
from hpejax.structures import CameraRig
from hpejax.structures.camera import NEAR_PLANE, project

SWAY_STD = 0.06  # Radians by which a hand-held camera turns about its mean.

_CAMERA = 11  # Parameters: a rotation about the scene's centre, a translation, and five of the lens.
_MAX_PEOPLE_WITH_BONES = 8
_MIN_BONE_STD = 0.01  # Metres.
_BONE_NOISE_RATIO = 1.2  # A bone has two noisy ends.
_PROPORTION_STD = 0.06  # Of a bone's length, as a share of what the lifter gives it.
_MAX_STEP = 0.35  # Radians, or the log of a focal length. Beyond it the linearisation is not trusted.
_CONVERGED_STEP = 0.002


class Observations(NamedTuple):
    """N poses, each seen by some of V cameras.

    Attributes:
        shapes: the lifter's, as `Bearings.of` takes them.
        shape_std: how far each joint may be from those, in metres.
        person: rows with one value show one person.
        bones: the joint pairs whose distance is fixed for a person.
    """

    keypoints: Float[np.ndarray, "N V J 3"]
    shapes: Float[np.ndarray, "N V J 3"]
    person: Int[np.ndarray, " N"]
    shape_std: Float[np.ndarray, " J"]
    bones: Int[np.ndarray, "B 2"]

    def select(self, rows: np.ndarray | slice) -> Self:
        return self._replace(keypoints=self.keypoints[rows], shapes=self.shapes[rows], person=self.person[rows])


class Bundle(NamedTuple):
    """The result of an adjustment.

    Attributes:
        turns: by how much each camera is turned from its place in the rig, in its own axes. Only hand-held ones are.
        residuals: detected minus projected, in metres at the person; 0 where missing.
        noise: the detector's median error, likewise.
    """

    rig: CameraRig
    points: Float[np.ndarray, "N J 3"]
    turns: Float[np.ndarray, "N V 3"]
    residuals: Float[np.ndarray, "N V J 2"]
    noise: float


def adjust(rig: CameraRig, prior: CameraPrior, seen: Observations, *, weight: float = 1.0, steps: int = 10) -> Bundle:
    """Refines what `prior` leaves free. The poses count `weight` each, which is under 1 if their errors are shared."""
    problem = Problem(rig, prior, seen, weight)
    for step in range(steps):
        if problem.step() < _CONVERGED_STEP and step:
            break
    residuals = problem.linearize()[0]
    noise = detector_noise(length(residuals), seen.keypoints[..., 2])
    return Bundle(problem.rig, problem.points, problem.turns, residuals, noise)


class Problem:
    """The state of an adjustment."""

    def __init__(self, rig: CameraRig, prior: CameraPrior, seen: Observations, weight: float) -> None:
        self.rig = rig
        self.prior = prior
        self.seen = seen
        self.weight = weight
        bearings = Bearings.of(rig, seen.keypoints, seen.shapes)
        center, size, _ = locate(rig, bearings)
        shape = bearings.mean_shape()
        self.in_cameras = bearings._replace(shape=bearings.shape @ rig.rotation.mT)
        self.confidence = bearings.weight
        self.metres_per_pixel = (bearings.distance / rig.focal[:, 0])[..., None, None]
        self.points = center[:, None] + size[:, None, None] * shape
        self.turns = np.zeros((*bearings.seen.shape, 3))
        self.swaying = np.flatnonzero(prior.sways)

        _, self.person, counts = np.unique(seen.person, return_inverse=True, return_counts=True)
        self.members = self.person[:, None] == np.argsort(-counts, kind="stable")[:_MAX_PEOPLE_WITH_BONES]
        self.incidence = np.eye(shape.shape[1])[seen.bones[:, 0]] - np.eye(shape.shape[1])[seen.bones[:, 1]]
        lifted = length(self.incidence @ (seen.shapes / np.maximum(bearings.seen.sum(axis=1), 1)[:, None, None, None]))
        self.proportions = np.maximum(self._by_person(np.sum(lifted * bearings.seen[..., None], axis=1)), 1e-3)
        self.lengths = self.proportions * self._by_person(size[:, None])
        is_seen = self.confidence.sum(axis=1) > 0
        self.has_bone = is_seen[:, seen.bones].all(axis=-1) & self.members.any(axis=1, keepdims=True)

    def _by_person(self, values: Float[np.ndarray, "N B"]) -> Float[np.ndarray, "P B"]:
        return self.members.T @ values / self.members.sum(axis=0)[:, None]

    def linearize(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The residuals (N, V, J, 2), and their Jacobians by the point, by the camera, and by its turn."""
        rig = self.rig
        turns = Rotation.from_rotvec(self.turns.reshape(-1, 3)).as_matrix().reshape(*self.turns.shape, 3)
        points = rig.to_cameras(self.points) @ turns.mT
        focal = rig.focal[:, None]
        pixels = project(points, focal, rig.center[:, None], distortion=rig.distortion[:, None])
        scale = self.metres_per_pixel * (self.confidence[..., None] > 0)
        residuals = (self.seen.keypoints[..., :2] - pixels) * scale

        depth = np.maximum(points[..., 2:], NEAR_PLANE)
        ideal = points[..., :2] / depth
        squared = np.sum(ideal**2, axis=-1, keepdims=True)
        k1, k2, k3 = (rig.distortion[:, None, index, None] for index in (0, 1, 4))
        radial = 1 + squared * (k1 + squared * (k2 + squared * k3))
        slope = 2 * k1 + squared * (4 * k2 + 6 * squared * k3)
        by_ideal = radial[..., None] * np.eye(2) + (slope * ideal)[..., None] * ideal[..., None, :]
        by_ideal *= (focal * scale / depth)[..., None]
        in_camera = np.concatenate([by_ideal, -by_ideal @ ideal[..., None]], axis=-1)
        unturned = in_camera @ turns[:, :, None]
        lever = (self.points - self.points.mean(axis=(0, 1)))[:, None] @ rig.rotation.mT
        by_lens = [
            ((pixels - rig.center[:, None]) * scale)[..., None],
            (focal * scale)[..., None] * np.eye(2),
            (focal * scale * ideal * squared)[..., None],
            (focal * scale * ideal * squared**2)[..., None],
        ]
        by_camera = np.concatenate([np.cross(lever[..., None, :], unturned), unturned, *by_lens], axis=-1)
        return residuals, unturned @ rig.rotation[:, None], by_camera, np.cross(points[..., None, :], in_camera)

    def step(self) -> float:
        """Takes one step, and returns its size."""
        residuals, by_point, by_camera, by_turn = self.linearize()
        errors = length(residuals)
        noise = detector_noise(errors, self.confidence)
        root = np.sqrt(robust_precision(errors, self.confidence, noise))[..., None, None]
        by_point = root * by_point
        # The residual rides along as a last column, so that each product also gives a gradient.
        by_view = root * np.concatenate([by_camera, by_turn, residuals[..., None]], axis=-1)
        poses, views, joints = errors.shape
        flat = by_view.reshape(poses, views, 2 * joints, -1)
        view_blocks = flat.mT @ flat
        coupling = (by_point.mT @ by_view).transpose(0, 2, 3, 1, 4).reshape(poses, 3 * joints, views, -1)

        local, gradient = self._shape_terms()
        point_blocks = np.sum(by_point.mT @ by_point, axis=1)
        np.einsum("njajb->njab", local.reshape(poses, joints, 3, joints, 3))[:] += point_blocks
        gradient += coupling[..., -1].sum(axis=-1)
        by_bone, bone_weights, stretch = self._bone_terms(noise)
        weighted_bones = by_bone.mT * bone_weights[:, None]
        local += weighted_bones @ by_bone
        gradient += (weighted_bones @ stretch[..., None])[..., 0]
        with_lengths = -(weighted_bones[:, :, None] * self.members[:, None, :, None]).reshape(poses, 3 * joints, -1)
        shared = np.concatenate([coupling[..., :_CAMERA].reshape(poses, 3 * joints, -1), with_lengths], axis=-1)
        if len(self.swaying):
            local, shared, gradient = self._with_turns(local, shared, gradient, coupling, view_blocks)

        totals = view_blocks.sum(axis=0)
        matrix = block_diag(*totals[:, :_CAMERA, :_CAMERA], np.diag((self.members.T @ bone_weights).ravel()))
        target = np.r_[totals[:, :_CAMERA, -1].ravel(), -(self.members.T @ (bone_weights * stretch)).ravel()]
        std, wanted = self._priors()
        free = std > 0
        shared = shared[..., free]
        eliminated = np.linalg.solve(local, np.concatenate([shared, gradient[..., None]], axis=-1))
        reduction = np.tensordot(shared, eliminated, axes=([0, 1], [0, 1]))
        matrix = self.weight * (matrix[free][:, free] - reduction[:, :-1]) + np.diag(std[free] ** -2)
        target = self.weight * (target[free] - reduction[:, -1]) + wanted[free] / std[free] ** 2
        step = np.zeros(len(free))
        step[free] = np.linalg.solve(matrix, target)
        size = np.abs(step[: views * _CAMERA].reshape(views, -1)[:, [0, 1, 2, 6, 7, 8]]).max()
        step *= min(1, _MAX_STEP / max(size, 1e-9))
        local_step = eliminated[..., -1] - eliminated[..., :-1] @ step[free]
        self.move(step, local_step)
        return max(size, np.median(np.abs(local_step)))

    def _shape_terms(self) -> tuple[Float[np.ndarray, "N 3J 3J"], Float[np.ndarray, "N 3J"]]:
        """The normal equations that hold each pose to the lifter's, wherever it stands and whatever its size."""
        shape = self.in_cameras._replace(shape=self.in_cameras.shape @ self.rig.rotation).mean_shape()
        precision = self.seen.shape_std**-2.0
        centering = np.diag(precision) - np.outer(precision, precision) / precision.sum()
        sizes = np.divide(
            *(np.sqrt(np.abs(np.sum(x * (centering @ x), axis=(1, 2)))) + 1e-9 for x in (self.points, shape))
        )
        size = np.array([np.median(sizes[self.person == person]) for person in range(self.person.max() + 1)])
        gradient = centering @ (size[self.person, None, None] * shape - self.points)
        # The ridge keeps a pose that only one camera sees from sliding along its ray.
        matrix = np.kron(centering + 1e-3 * np.eye(len(centering)), np.eye(3))
        return np.tile(matrix, (len(shape), 1, 1)), gradient.reshape(len(shape), -1)

    def _bone_terms(self, noise: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Jacobian of each bone's length by the pose (N, B, 3J), its weight, and by how much it is too short."""
        vectors = self.incidence @ self.points
        stretch = self.members @ self.lengths - length(vectors)
        std = max(_BONE_NOISE_RATIO * noise, _MIN_BONE_STD)
        weights = self.has_bone * cauchy_weights(stretch, OUTLIER_SCALE * std) / std**2
        jacobian = self.incidence[..., None] * unit(vectors)[:, :, None]
        return jacobian.reshape(*stretch.shape, self.points[0].size), weights, stretch

    def _with_turns(
        self, local: np.ndarray, shared: np.ndarray, gradient: np.ndarray, coupling: np.ndarray, blocks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Adds each hand-held camera's turn to the unknowns of every pose."""
        start = local.shape[1]
        extra = (0, 3 * len(self.swaying))
        local = np.pad(local, ((0, 0), extra, extra))
        shared = np.pad(shared, ((0, 0), extra, (0, 0)))
        gradient = np.pad(gradient, ((0, 0), extra))
        turn = slice(_CAMERA, _CAMERA + 3)
        for index, view in enumerate(self.swaying):
            own = slice(start + 3 * index, start + 3 * index + 3)
            local[:, :start, own] = coupling[:, :, view, turn]
            local[:, own, :start] = coupling[:, :, view, turn].mT
            local[:, own, own] = blocks[:, view, turn, turn] + np.eye(3) / SWAY_STD**2
            shared[:, own, view * _CAMERA : (view + 1) * _CAMERA] = blocks[:, view, turn, :_CAMERA]
            gradient[:, own] = blocks[:, view, turn, -1] - self.turns[:, view] / SWAY_STD**2
        return local, shared, gradient

    def _priors(self) -> tuple[np.ndarray, np.ndarray]:
        """For each shared unknown, its standard deviation (0 if it is fixed) and the step to its expected value."""
        to_lens = self.prior.lens - lens_parameters(self.rig)
        to_lens[:, 1:3] /= self.rig.focal
        wanted = np.pad(to_lens, ((0, 0), (6, 0)))
        size = self.lengths.sum(axis=1, keepdims=True) / np.maximum(self.proportions.sum(axis=1, keepdims=True), 1e-9)
        expected = size * self.proportions
        if self.prior.std[:, :6].all():  # Nothing else sets the scale.
            expected /= size[0] + 1e-9
        std = np.r_[self.prior.std.ravel(), _PROPORTION_STD * expected.ravel()]
        return std, np.r_[wanted.ravel(), (expected - self.lengths).ravel()]

    def move(self, step: np.ndarray, local_step: np.ndarray) -> None:
        """`step` has each camera's parameters and the bones' lengths; `local_step` each pose's points and turns."""
        rig = self.rig
        cameras = step[: len(rig) * _CAMERA].reshape(-1, _CAMERA)
        center = self.points.mean(axis=(0, 1))
        rotation = Rotation.from_rotvec(cameras[:, :3]).as_matrix() @ rig.rotation
        seen_at = rig.rotation @ center + rig.translation
        # A longer lens from further away looks much the same, so the distance changes by a factor as the focal does.
        depth = np.maximum(seen_at[:, 2], 1.0)
        seen_at += np.column_stack([cameras[:, 3:5], depth * np.expm1(np.minimum(cameras[:, 5] / depth, 1))])
        moved = dataclasses.replace(rig, rotation=rotation, translation=seen_at - rotation @ center)
        self.rig = with_lens_step(moved, cameras[:, 6:])
        self.lengths = np.maximum(self.lengths + step[cameras.size :].reshape(self.lengths.shape), 1e-3)
        self.turns[:, self.swaying] += local_step[:, self.points[0].size :].reshape(len(self.points), -1, 3)
        self.points = self.points + local_step[:, : self.points[0].size].reshape(self.points.shape)
