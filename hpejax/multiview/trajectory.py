"""One person's joints over time, under calibrated cameras.

A sparse least-squares problem, reweighted for robustness: stay near the rays, keep the bones' lengths,
accelerate little, and where all that leaves a joint free, keep the shape that the lifter gave.
"""

import dataclasses

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from hpejax.multiview.calibration import Rig, robust_weights
from hpejax.skeletons import Skeleton

_WINDOW, _MARGIN = 2000, 40  # Frames solved at once, and those on each side that are solved only as context.
_ROUNDS = 5
_SHAPE_SPREAD = 0.08  # Metres.
_BONE_SPREAD = 0.005
_CALM_ACCELERATION = 1.5  # m/s^2. The allowance grows wherever a joint is seen to accelerate more.


@dataclasses.dataclass(frozen=True)
class TrajectoryFit:
    """Fits the trajectories of the people whom one rig filmed.

    Attributes:
        noise: the detector's usual error, in metres.
        fps: None if the rows are unrelated instants, whose bones may be anybody's.
    """

    rig: Rig
    noise: float
    skeleton: Skeleton
    fps: float | None

    def __call__(
        self, keypoints: Float[np.ndarray, "T V J 3"], start: Float[np.ndarray, "T J 3"], frame: Int[np.ndarray, " T"]
    ) -> Float[np.ndarray, "T J 3"]:
        """Refines the poses in `start`, which are in the rig's world already."""
        windows = [
            (first, slice(max(first - _MARGIN, 0), first + _WINDOW + _MARGIN))
            for first in range(0, len(frame), _WINDOW)
        ]
        return np.concatenate(
            [
                self._fit(keypoints[rows].astype(float), start[rows], frame[rows])[first - rows.start :][:_WINDOW]
                for first, rows in windows
            ]
        )

    def _fit(self, keypoints: np.ndarray, start: np.ndarray, frame: np.ndarray) -> np.ndarray:
        points = start
        weights = (keypoints[..., 2] / self.noise) ** 2
        for tolerance in (4, 2, 1):
            matrix, target = self._equations(keypoints, weights, points, start)
            points = np.linalg.solve(matrix, target[..., None])[..., 0]
            keypoints = self._unswapped(keypoints, points)
            weights = robust_weights(self.rig.errors(points, keypoints) / tolerance, keypoints[..., 2], self.noise)
        if self.fps is None or len(frame) < 3:
            return points

        bones = np.array(self.skeleton.bones(), int).reshape(-1, 2)
        lengths = np.median(np.linalg.norm(points[:, bones[:, 0]] - points[:, bones[:, 1]], axis=-1), axis=0)
        for round_ in range(_ROUNDS):
            matrix, target = self._equations(keypoints, weights, points, start)
            system = sparse.bsr_array(
                (matrix.reshape(-1, 3, 3), np.arange(target.size // 3), np.arange(target.size // 3 + 1))
            )
            stretch = _bone_rows(points, bones) / _BONE_SPREAD
            acceleration = _acceleration_rows(points, frame, self.fps, adapt=round_ > 0)
            system = sparse.csr_array(system + stretch.T @ stretch + acceleration.T @ acceleration)
            pull = target.ravel() + stretch.T @ np.tile(lengths / _BONE_SPREAD, len(points))
            jacobi = sparse.diags_array(1 / system.diagonal())
            step = cg(system, pull - system @ points.ravel(), rtol=1e-3, maxiter=300, M=jacobi)[0]
            points = points + step.reshape(points.shape)
            keypoints = self._unswapped(keypoints, points)
            weights = robust_weights(self.rig.errors(points, keypoints), keypoints[..., 2], self.noise)
        return points

    def _equations(
        self, keypoints: np.ndarray, weights: np.ndarray, points: np.ndarray, start: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each joint's rays, and the pull of the starting shape once that is moved to where the person is now."""
        matrix, target = self.rig.ray_equations(keypoints, weights)
        shape = start + np.median(points - start, axis=1, keepdims=True)
        return matrix + np.eye(3) / _SHAPE_SPREAD**2, target + shape / _SHAPE_SPREAD**2

    def _unswapped(self, keypoints: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Exchanges left and right in the views where that fits the other views far better."""
        pixels = self.rig.project(points)[0]

        def misfit(candidate: np.ndarray, joints: np.ndarray) -> np.ndarray:
            errors = np.linalg.norm(candidate[..., joints, :2] - pixels[..., joints, :], axis=-1)
            return np.sum(errors * (candidate[..., joints, 2] > 0), axis=-1)

        for order in (self.skeleton.mirror, *self.skeleton.side_swaps()):
            moved, swapped = np.flatnonzero(order != np.arange(len(order))), keypoints[..., order, :]
            better = misfit(swapped, moved) < 0.6 * misfit(keypoints, moved)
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
    local = ndimage.gaussian_filter1d(squared, max(fps * 0.05, 1.0), axis=0) if adapt else (20 / fps**2) ** 2
    consecutive = (np.diff(frame)[1:] == 1) & (np.diff(frame)[:-1] == 1)
    weights = (
        consecutive[:, None, None] / np.sqrt((_CALM_ACCELERATION / fps**2) ** 2 + local) * np.ones_like(points[2:])
    )
    return sparse.diags_array(weights.ravel()) @ sparse.kron(second, sparse.eye_array(points[0].size), format="csr")
