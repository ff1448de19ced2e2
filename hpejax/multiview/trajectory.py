"""One person's joints over time, under calibrated cameras.

A sparse least-squares problem, reweighted for robustness: stay near the rays, keep the bones' lengths,
accelerate little, and where all that leaves a joint free, keep the shape that the lifter gave.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from hpejax.geometry.robust import reweighted
from hpejax.multiview.triangulation import OUTLIER_SCALE, ray_equations, reprojection_errors, robust_precision
from hpejax.skeletons import Skeleton
from hpejax.structures import CameraRig

_WINDOW = 2000  # Frames solved at once.
_MARGIN = 40  # Frames on each side that are solved only as context.
_ROUNDS = 5
_SHAPE_STD = 0.08  # Metres.
_BONE_STD = 0.005
_FIRST_ACCELERATION = 20.0  # m/s^2, as in a jump. It holds until the motion itself has been measured.
_CALM_ACCELERATION = 1.5  # The allowance grows wherever a joint is seen to accelerate more.
_ACCELERATION_SECONDS = 0.05  # Over so long, a joint's acceleration is averaged for that.
_SWAP_RATIO = 0.6  # Sides are exchanged if that leaves under this share of the error.
_RADIUS_OF_90_PERCENT = 1.45  # Of a round 3D Gaussian, in multiples of its RMS radius.


class Trajectory(NamedTuple):
    """`uncertainty` follows from the rays and the detector's noise. It takes the cameras as exact."""

    points: Float[np.ndarray, "T J 3"]
    uncertainty: Float[np.ndarray, "T J"]


@dataclasses.dataclass(frozen=True)
class TrajectoryFit:
    """Fits the trajectories of the people whom one rig filmed.

    Attributes:
        noise: the detector's usual error, in metres.
        fps: None if the rows are unrelated instants, whose bones may be anybody's.
    """

    rig: CameraRig
    noise: float
    skeleton: Skeleton
    fps: float | None

    def __call__(
        self, keypoints: Float[np.ndarray, "T V J 3"], start: Float[np.ndarray, "T J 3"], frame: Int[np.ndarray, " T"]
    ) -> Trajectory:
        """Refines the poses in `start`, which are in the rig's world already."""
        parts = []
        for first in range(0, len(frame), _WINDOW):
            rows = slice(max(first - _MARGIN, 0), first + _WINDOW + _MARGIN)
            window = self._fit(keypoints[rows].astype(float), start[rows], frame[rows])
            parts.append([array[first - rows.start :][:_WINDOW] for array in window])
        return Trajectory(*map(np.concatenate, zip(*parts, strict=True)))

    def _fit(self, keypoints: np.ndarray, start: np.ndarray, frame: np.ndarray) -> Trajectory:
        points = start

        def frame_by_frame(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            nonlocal points, keypoints
            matrix, target = self._equations(keypoints, weights, points, start)
            points = np.linalg.solve(matrix, target[..., None])[..., 0]
            keypoints = self._unswapped(keypoints, points)
            return matrix, reprojection_errors(self.rig, points, keypoints), (keypoints[..., 2] / self.noise) ** 2

        scales = OUTLIER_SCALE * self.noise * np.array([4, 2, 1])
        matrix, weights = reweighted(frame_by_frame, (keypoints[..., 2] / self.noise) ** 2, scales)
        uncertainty = _RADIUS_OF_90_PERCENT * np.sqrt(np.trace(np.linalg.inv(matrix), axis1=-2, axis2=-1))
        if self.fps is None or len(frame) < 3:
            return Trajectory(points, uncertainty)

        bones = np.array(self.skeleton.bones(), int).reshape(-1, 2)
        lengths = np.median(np.linalg.norm(points[:, bones[:, 0]] - points[:, bones[:, 1]], axis=-1), axis=0)
        for round_ in range(_ROUNDS):
            matrix, target = self._equations(keypoints, weights, points, start)
            system = sparse.bsr_array(
                (matrix.reshape(-1, 3, 3), np.arange(target.size // 3), np.arange(target.size // 3 + 1))
            )
            stretch = _bone_rows(points, bones) / _BONE_STD
            acceleration = _acceleration_rows(points, frame, self.fps, adapt=round_ > 0)
            system = sparse.csr_array(system + stretch.T @ stretch + acceleration.T @ acceleration)
            rhs = target.ravel() + stretch.T @ np.tile(lengths / _BONE_STD, len(points))
            jacobi = sparse.diags_array(1 / system.diagonal())
            step = cg(system, rhs - system @ points.ravel(), rtol=1e-3, maxiter=300, M=jacobi)[0]
            points = points + step.reshape(points.shape)
            keypoints = self._unswapped(keypoints, points)
            weights = robust_precision(reprojection_errors(self.rig, points, keypoints), keypoints[..., 2], self.noise)
        return Trajectory(points, uncertainty)

    def _equations(
        self, keypoints: np.ndarray, weights: np.ndarray, points: np.ndarray, start: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each joint's rays, and the starting shape as a prior, once that is moved to where the person is now."""
        matrix, target = ray_equations(self.rig, keypoints, weights)
        shape = start + np.median(points - start, axis=1, keepdims=True)
        return matrix + np.eye(3) / _SHAPE_STD**2, target + shape / _SHAPE_STD**2

    def _unswapped(self, keypoints: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Exchanges left and right in the views where that fits the other views far better."""
        pixels = self.rig.project(points)

        def error(candidate: np.ndarray, joints: np.ndarray) -> np.ndarray:
            errors = np.linalg.norm(candidate[..., joints, :2] - pixels[..., joints, :], axis=-1)
            return np.sum(errors * (candidate[..., joints, 2] > 0), axis=-1)

        for order in (self.skeleton.mirror, *self.skeleton.side_swaps()):
            moved = np.flatnonzero(order != np.arange(len(order)))
            swapped = keypoints[..., order, :]
            better = error(swapped, moved) < _SWAP_RATIO * error(keypoints, moved)
            keypoints = np.where(better[..., None, None], swapped, keypoints)
        return keypoints


def _bone_rows(points: Float[np.ndarray, "T J 3"], bones: Int[np.ndarray, "B 2"]) -> sparse.csr_array:
    """A row for each frame and bone, which measures the bone along its present direction."""
    direction = points[:, bones[:, 0]] - points[:, bones[:, 1]]
    direction /= np.maximum(np.linalg.norm(direction, axis=-1, keepdims=True), 1e-9)
    columns = np.arange(points.size).reshape(points.shape)[:, bones]
    values = np.stack([direction, -direction], axis=2)
    return sparse.csr_array(
        (values.ravel(), columns.ravel(), np.arange(0, values.size + 1, 6)), (values.size // 6, points.size)
    )


def _acceleration_rows(
    points: Float[np.ndarray, "T J 3"], frame: np.ndarray, fps: float, *, adapt: bool
) -> sparse.csr_array:
    """A row for each coordinate of three consecutive frames: its second difference, over what is allowed there."""
    second = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(len(frame) - 2, len(frame)))
    squared = np.sum(np.diff(points, 2, axis=0) ** 2, axis=-1, keepdims=True) / 3
    local = (_FIRST_ACCELERATION / fps**2) ** 2
    if adapt:
        local = ndimage.gaussian_filter1d(squared, max(fps * _ACCELERATION_SECONDS, 1.0), axis=0)
    consecutive = (np.diff(frame)[1:] == 1) & (np.diff(frame)[:-1] == 1)
    weights = (
        consecutive[:, None, None] / np.sqrt((_CALM_ACCELERATION / fps**2) ** 2 + local) * np.ones_like(points[2:])
    )
    return sparse.diags_array(weights.ravel()) @ sparse.kron(second, sparse.eye_array(points[0].size), format="csr")
