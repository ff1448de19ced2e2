"""One person's joints over time, under calibrated cameras.

A least-squares problem, reweighted for robustness: stay near the rays, keep the bones' lengths, accelerate little, keep
planted feet on the floor, and where all that leaves a joint free, keep the shape that the lifter gave. It covers one
camera as it does many.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from hpejax.geometry.robust import cauchy_weights, reweighted
from hpejax.multiview.bearings import Location, dot, length, unit
from hpejax.multiview.footing import Footing
from hpejax.multiview.triangulation import OUTLIER_SCALE, ray_equations, reprojection_errors, robust_precision
from hpejax.skeletons import Skeleton
from hpejax.structures import CameraRig

_WINDOW = 2000  # Frames solved at once.
_MARGIN = 40  # Frames on each side that are solved only as context.
_ROUNDS = 5
_BONE_STD = 0.007  # Metres.
_TRUNK_STDS = {("left_hip", "right_hip"): 0.012, ("left_shoulder", "right_shoulder"): 0.025}
_FIRST_ACCELERATION = 20.0  # m/s^2, as in a jump. It holds until the motion itself has been measured.
_CALM_ACCELERATION = 2.5  # The allowance grows wherever a joint is seen to accelerate more.
_ACCELERATION_SECONDS = 0.05  # Over so long, a joint's acceleration is averaged for that.
_SWAP_RATIO = 0.6  # Sides are exchanged if that leaves under this share of the error.
_LASTING_SHAPE_ERROR = 1.3  # The lifter errs alike from frame to frame, so over time each frame counts less.
_CENTER_WEIGHT = 0.25  # The centre was found from the same detections, so it must not count in full.
_FLOOR_STD = 0.03  # Metres, of a planted foot's height in one frame.
_STEP_HEIGHT = 0.12  # A foot that rests so far above the floor is as likely on something else.
_SLIDING_STD = 0.06  # Metres a second.

_RADIUS_OF_90_PERCENT = 1.55  # In multiples of the RMS radius: 1.45 for a round Gaussian, and 1.65 for a long one.
_SHARED_ERROR = 0.034  # Metres. A detector's points are not joint centres, and all cameras agree on that error.
_SURE_CENTER_VARIANCE = 0.03**2  # What `locate` leaves with cameras at right angles, which the rays account for.


class Trajectory(NamedTuple):
    """`uncertainty` follows from the rays, the detector's noise and how well the person's distance is known."""

    points: Float[np.ndarray, "T J 3"]
    uncertainty: Float[np.ndarray, "T J"]


class Prior(NamedTuple):
    """Where the lifter has the person, and where their feet are planted, if that is known."""

    shape: Float[np.ndarray, "T J 3"]
    place: Location
    footing: Footing | None = None

    def at(self, rows: slice) -> "Prior":
        footing = self.footing and self.footing._replace(planted=self.footing.planted[rows])
        return Prior(self.shape[rows], self.place.at(rows), footing)


@dataclasses.dataclass(frozen=True)
class TrajectoryFit:
    """Fits the trajectories of the people whom one rig filmed.

    Attributes:
        noise: the detector's usual error in each camera, in metres.
        shape_std: how far each joint may be from the lifter's.
        fps: None if the rows are unrelated instants, whose bones may be anybody's.
    """

    rig: CameraRig
    noise: Float[np.ndarray, " V"]
    skeleton: Skeleton
    shape_std: Float[np.ndarray, " J"]
    fps: float | None

    def __call__(
        self,
        keypoints: Float[np.ndarray, "T V J 3"],
        prior: Prior,
        frame: Int[np.ndarray, " T"],
        time: Float[np.ndarray, " T"],
    ) -> Trajectory:
        windows = [slice(max(first - _MARGIN, 0), first + _WINDOW + _MARGIN) for first in range(0, len(frame), _WINDOW)]
        priors = [prior.at(rows) for rows in windows]

        def joined(parts: list[np.ndarray]) -> np.ndarray:
            return np.concatenate([part[_MARGIN * bool(index) :][:_WINDOW] for index, part in enumerate(parts)])

        each = [self._each_frame(keypoints[rows], own) for rows, own in zip(windows, priors, strict=True)]
        points, uncertainty = joined([part[0] for part in each]), joined([part[1] for part in each])
        if self.fps is None or len(frame) < 3:
            return Trajectory(points, uncertainty)
        lengths = self._bone_lengths(points, keypoints)
        smooth = [
            self._over_time(keypoints[rows], own, points[rows], lengths, frame[rows], time[rows])
            for rows, own in zip(windows, priors, strict=True)
        ]
        return Trajectory(joined(smooth), uncertainty)

    @functools.cached_property
    def _incidence(self) -> Float[np.ndarray, "B J"]:
        """From the joints to each bone, over the standard deviation of its length."""
        names = self.skeleton.joints
        stds = dict.fromkeys(self.skeleton.bones(), _BONE_STD)
        stds |= {(names.index(a), names.index(b)): std for (a, b), std in _TRUNK_STDS.items() if {a, b} <= set(names)}
        identity = np.eye(len(names))
        return np.reshape([(identity[a] - identity[b]) / std for (a, b), std in stds.items()], (-1, len(names)))

    def _bone_lengths(self, points: np.ndarray, keypoints: np.ndarray) -> Float[np.ndarray, " B"]:
        """From the frames in which two cameras see both ends, if there are any."""
        lengths = length(self._incidence @ points)
        is_measured = (np.count_nonzero(keypoints[..., 2], axis=1) > 1) @ np.abs(np.sign(self._incidence.T)) == 2
        return np.nanmedian(np.where(is_measured | ~is_measured.any(axis=0), lengths, np.nan), axis=0)

    def _each_frame(self, keypoints: np.ndarray, prior: Prior) -> Trajectory:
        points = prior.shape + prior.place.center[:, None]
        precision = self.shape_std[:, None] ** -2.0
        noise = self.noise[:, None]

        def solve(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            nonlocal points, keypoints
            matrix, target = ray_equations(self.rig, keypoints, weights)
            matrix += precision[..., None] * np.eye(3)
            expected = prior.shape + np.median(points - prior.shape, axis=1, keepdims=True)
            points = np.linalg.solve(matrix, (target + precision * expected)[..., None])[..., 0]
            keypoints = self._unswapped(keypoints, points)
            return matrix, reprojection_errors(self.rig, points, keypoints) / noise, (keypoints[..., 2] / noise) ** 2

        matrix, _ = reweighted(solve, (keypoints[..., 2] / noise) ** 2, OUTLIER_SCALE * np.array([4, 2, 1]))
        variance = np.trace(np.linalg.inv(matrix), axis1=-2, axis2=-1) + _SHARED_ERROR**2
        variance += (np.linalg.eigvalsh(prior.place.covariance)[:, -1:] - _SURE_CENTER_VARIANCE).clip(min=0)
        return Trajectory(points, _RADIUS_OF_90_PERCENT * np.sqrt(variance))

    def _over_time(
        self,
        keypoints: np.ndarray,
        prior: Prior,
        points: np.ndarray,
        lengths: np.ndarray,
        frame: np.ndarray,
        time: np.ndarray,
    ) -> Float[np.ndarray, "T J 3"]:
        shape_std = _LASTING_SHAPE_ERROR * self.shape_std
        for round_ in range(_ROUNDS):
            keypoints = self._unswapped(keypoints, points)
            errors = reprojection_errors(self.rig, points, keypoints)
            weights = robust_precision(errors, keypoints[..., 2], self.noise[:, None])
            blocks, target = ray_equations(self.rig, keypoints, weights)
            differences = [_Differences.acceleration(points, frame, time, adapt=round_ > 0)]
            if prior.footing:
                blocks, target = map(np.add, (blocks, target), _floor_equations(prior.footing, points))
                differences.append(_Differences.sliding(prior.footing.planted, frame, time))
            points = _System(blocks, target, self._incidence, shape_std, prior).solve(points, lengths, differences)
        return points

    def _unswapped(self, keypoints: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Exchanges left and right in the views where that fits the other views far better."""
        pixels = self.rig.project(points)

        def error(candidate: np.ndarray, joints: np.ndarray) -> np.ndarray:
            errors = length(candidate[..., joints, :2] - pixels[..., joints, :])
            return np.sum(errors * (candidate[..., joints, 2] > 0), axis=-1)

        for order in (self.skeleton.mirror, *self.skeleton.side_swaps()):
            moved = np.flatnonzero(order != np.arange(len(order)))
            swapped = keypoints[..., order, :]
            better = error(swapped, moved) < _SWAP_RATIO * error(keypoints, moved)
            keypoints = np.where(better[..., None, None], swapped, keypoints)
        return keypoints


def _floor_equations(footing: Footing, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal equations that hold planted feet on the floor."""
    levels = np.nan_to_num(footing.levels)
    near = cauchy_weights(points @ footing.up - levels, _STEP_HEIGHT)
    weights = (np.isfinite(footing.levels) * footing.planted * near**2 / _FLOOR_STD**2)[..., None]
    return weights[..., None] * np.outer(footing.up, footing.up), weights * levels[:, None] * footing.up


class _Differences(NamedTuple):
    """The factors of three successive frames that give a joint's acceleration or speed, over what is allowed there."""

    factors: Float[np.ndarray, "3 T-2 J 1"]

    @classmethod
    def sliding(cls, planted: Float[np.ndarray, "T J"], frame: np.ndarray, time: np.ndarray) -> Self:
        is_successive = (np.diff(frame)[1:] == 1) / np.diff(time)[1:]
        weight = np.sqrt(np.minimum(planted[1:-1], planted[2:])) * is_successive[:, None] / _SLIDING_STD
        return cls(np.stack([0 * weight, -weight, weight])[..., None])

    @classmethod
    def acceleration(cls, points: np.ndarray, frame: np.ndarray, time: np.ndarray, *, adapt: bool) -> Self:
        before, after = np.diff(time)[:-1], np.diff(time)[1:]
        is_successive = (np.diff(frame)[:-1] == 1) & (np.diff(frame)[1:] == 1)
        plain = cls(
            (is_successive * 2 / np.array([before * (before + after), -before * after, after * (before + after)]))[
                ..., None, None
            ]
        )
        allowed = np.full((1, points.shape[1], 1), _FIRST_ACCELERATION**2)
        if adapt:
            squared = np.mean(plain(points) ** 2, axis=-1, keepdims=True)
            allowed = ndimage.gaussian_filter1d(squared, max(_ACCELERATION_SECONDS / np.median(after), 1.0), axis=0)
        return cls(plain.factors / np.sqrt(_CALM_ACCELERATION**2 + allowed))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.factors[0] * points[:-2] + self.factors[1] * points[1:-1] + self.factors[2] * points[2:]


class _System(NamedTuple):
    """The normal equations, for conjugate gradients. They are preconditioned by each joint's own, which are banded."""

    rays: Float[np.ndarray, "T J 3 3"]
    target: Float[np.ndarray, "T J 3"]
    incidence: Float[np.ndarray, "B J"]
    shape_std: Float[np.ndarray, " J"]
    prior: Prior

    def solve(self, points: np.ndarray, lengths: np.ndarray, differences: Sequence[_Differences]) -> np.ndarray:
        frames, joints, _ = points.shape
        direction = unit(self.incidence @ points)
        precision = self.shape_std**-2.0
        share = precision / precision.sum()
        centering = np.diag(precision) - np.outer(precision, share)
        center_precision = _CENTER_WEIGHT * np.linalg.inv(self.prior.place.covariance)

        def on_shape(x: np.ndarray) -> np.ndarray:
            return centering @ x + share[:, None] * ((share @ x)[:, None] @ center_precision)

        def product(x: np.ndarray) -> np.ndarray:
            x = x.reshape(points.shape)
            result = np.einsum("tjab,tjb->tja", self.rays, x) + on_shape(x)
            result += self.incidence.T @ (direction * dot(direction, self.incidence @ x)[..., None])
            for term in differences:
                values = term(x)
                for shift, factor in enumerate(term.factors):
                    result[shift : frames - 2 + shift] += factor * values
            return result.ravel()

        along = (direction[..., :, None] * direction[..., None, :]).reshape(frames, -1, 9)
        blocks = (
            self.rays + precision[:, None, None] * np.eye(3) + (self.incidence.T**2 @ along).reshape(self.rays.shape)
        )
        bands = np.zeros((7, *points.shape))
        for band in range(3):
            bands[band, ..., : 3 - band] = np.diagonal(blocks, band, axis1=-2, axis2=-1)
            for shift, (factors,) in itertools.product(range(3 - band), differences):
                bands[3 * band, shift : frames - 2 + shift] += factors[shift] * factors[shift + band]
        factor = linalg.cholesky_banded(bands.swapaxes(1, 2).reshape(7, -1), lower=True)

        def precondition(x: np.ndarray) -> np.ndarray:
            solved = linalg.cho_solve_banded(
                (factor, True), x.reshape(points.shape).swapaxes(0, 1).ravel(), check_finite=False
            )
            return solved.reshape(joints, frames, 3).swapaxes(0, 1).ravel()

        target = self.target + on_shape(self.prior.shape + self.prior.place.center[:, None])
        target += self.incidence.T @ (direction * lengths[:, None])
        system, inverse = (LinearOperator((points.size,) * 2, apply, dtype=float) for apply in (product, precondition))
        step = cg(system, target.ravel() - product(points), rtol=1e-3, maxiter=60, M=inverse)[0]
        return points + step.reshape(points.shape)
