"""Calibrates cameras from the synchronised poses of the people before them, and steadies hand-held ones."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage
from scipy.spatial.transform import Rotation

from hpejax.multiview import bundle
from hpejax.multiview.bearings import Bearings, length, locate, resect
from hpejax.multiview.bundle import Observations
from hpejax.multiview.lenses import CameraPrior, first_guess
from hpejax.multiview.triangulation import unfitted_errors
from hpejax.multiview.views import evenly
from hpejax.structures import CameraRig
from hpejax.tracking.people import in_view

_POSES = 240
_MIN_SHARED_POSES = 8
_STEPS = 20
_PERSISTENCE_POSES = 300
_PERSISTENCE_SECONDS = 2
_SWAY_RATIO = 0.6  # A camera is hand-held if letting it turn leaves under this share of its error.
_SWAY_SECONDS = 0.07  # Its turns are smoothed over so long.
_SWAY_EXPLAINED = 0.75  # Letting static cameras turn too leaves over this share.
_MIN_SWAY_SECONDS = 0.5
_SWAY_BLOCK = 500  # Poses.
_NOISE_RANGE = (0.6, 3.0)  # Of one camera's or joint's noise, over the usual.
_HUMAN_UNITS = (0.5, 2.0)  # Within this range, a given calibration is used in its own unit.


class Survey(NamedTuple):
    """A first calibration, in a world whose people are of about `DEFAULT_HEIGHT`.

    Attributes:
        views: the U cameras that it is of.
        unit: that world's metre in the unit of given extrinsics; None without those.
        to_file: from the repaired keypoints' pixels to those of each file.
    """

    views: Int[np.ndarray, " U"]
    rig: CameraRig
    prior: CameraPrior
    unit: float | None
    to_file: Float[np.ndarray, "U 3 3"]

    @classmethod
    def of_poses(
        cls, known: CameraRig, keypoints: Float[np.ndarray, "N V J 3"], shapes: Float[np.ndarray, "N V J 3"]
    ) -> Self | None:
        """For poses that are matched already. None if a camera that sees somebody shares too few of them."""
        views = np.flatnonzero(in_view(keypoints).any(axis=0))
        rows = evenly(np.arange(len(keypoints)), 10 * _POSES)
        rig, prior = first_guess(known.select(views), list(keypoints.swapaxes(0, 1)[views]))
        keypoints, shapes = keypoints[rows][:, views], shapes[rows][:, views]
        bearings = Bearings.of(rig, keypoints, shapes)
        unflipped = np.tile(np.eye(3), (len(views), 1, 1))
        if not prior.std[:, :6].any():
            unit = given_unit(
                rig,
                np.ma.median(
                    np.ma.masked_where(~bearings.seen[..., None] & [True] * 3, bearings.offset), axis=0
                ).filled(0),
            )
            return cls(views, rig.in_world(1 / unit, np.eye(3), np.zeros(3)), prior, unit, unflipped)
        cameras = [rig.select([view]) for view in range(len(views))]
        placed = [int(bearings.seen.sum(axis=0).argmax())]
        while len(placed) < len(views):
            shared = bearings.seen & bearings.seen[:, placed].any(axis=1, keepdims=True)
            shared[:, placed] = False
            view = int(shared.sum(axis=0).argmax())
            rows = np.flatnonzero(shared[:, view])
            if len(rows) < _MIN_SHARED_POSES:
                return None
            others = CameraRig.concatenate(cameras).select(placed)
            world = Bearings.of(others, keypoints[rows][:, placed], shapes[rows][:, placed])
            cameras[view] = resect(cameras[view], bearings.at(rows, view), world.mean_shape(), locate(others, world))[0]
            placed.append(view)
        return cls(views, CameraRig.concatenate(cameras), prior, None, unflipped)


def given_unit(rig: CameraRig, offsets: Float[np.ndarray, "V 3"]) -> float:
    """How many of the rig's units a metre of `Bearings` is, from each camera's usual offset to the people."""
    unit = float(np.sqrt(rig.position.var(axis=0).sum() / max(offsets.var(axis=0).sum(), 1e-12)))
    return 1.0 if _HUMAN_UNITS[0] < unit < _HUMAN_UNITS[1] or not unit else unit


class Calibration(NamedTuple):
    """Refined cameras.

    Attributes:
        noise: the detector's median error in each camera, as a length at the person.
        turns: from the rays of hand-held cameras in each row to those of the rig; None if all stand still.
    """

    rig: CameraRig
    noise: Float[np.ndarray, " V"]
    turns: Float[np.ndarray, "N V 3 3"] | None


def calibrate(
    rig: CameraRig, prior: CameraPrior, seen: Observations, frame: Int[np.ndarray, " N"], fps: float | None
) -> Calibration:
    """Refines a `Survey`. Each person's rows follow one another in time; or `fps` is None, for unrelated instants."""
    shared = np.flatnonzero(in_view(seen.keypoints).sum(axis=1) > 1)
    sample = seen.select(evenly(shared, _POSES))
    persistence = 1.0
    if fps:
        middle = shared[max(len(shared) - _PERSISTENCE_POSES, 0) // 2 :][:_PERSISTENCE_POSES]
        rig = bundle.adjust(rig, prior, sample.select(slice(None, None, 4)), weight=0.5, steps=4).rig
        persistence = _persistence(bundle.adjust(rig, prior.fixed(), seen.select(middle), steps=3), fps)
    weight = min(1.0, len(shared) / persistence / len(sample.person))

    fit = bundle.adjust(rig, prior._replace(sways=prior.sways & False), sample, weight=weight, steps=_STEPS)
    confidence = sample.keypoints[..., 2]
    if not fps or len(shared) < _MIN_SWAY_SECONDS * fps or not prior.std[:, :6].any():
        return Calibration(fit.rig, _noise_by_view(fit, confidence), None)
    free = bundle.adjust(rig, prior._replace(sways=prior.sways | True), sample, weight=weight, steps=4)
    if not (_noise_by_view(free, confidence) < _SWAY_RATIO * _noise_by_view(fit, confidence)).any():
        return Calibration(fit.rig, _noise_by_view(fit, confidence), None)
    # One that sways makes all seem to. The fewest that explain it are taken; but of two, either may be the one.
    rank = np.argsort(np.argsort(-free.turns.var(axis=0).sum(axis=-1)))
    for count in range(1 if len(rig) > 2 else 2, len(rig) + 1):
        prior = prior._replace(sways=rank < count)
        fit = bundle.adjust(free.rig, prior, sample, weight=weight, steps=_STEPS)
        if _SWAY_EXPLAINED * fit.noise < free.noise:
            break
    return Calibration(fit.rig, _noise_by_view(fit, confidence), _turns(fit.rig, prior, seen, shared, frame, fps))


def _noise_by_view(fit: bundle.Bundle, confidence: Float[np.ndarray, "N V J"]) -> Float[np.ndarray, " V"]:
    errors = np.ma.masked_invalid(unfitted_errors(length(fit.residuals), confidence))
    return (
        np.ma.median(errors, axis=(0, 2))
        .filled(fit.noise)
        .clip(_NOISE_RANGE[0] * fit.noise, _NOISE_RANGE[1] * fit.noise)
    )


def _persistence(fit: bundle.Bundle, fps: float) -> float:
    """The errors' autocorrelation time in frames. A real detector misplaces a joint the same way for seconds."""
    series = fit.residuals.reshape(len(fit.residuals), -1).clip(-3 * fit.noise, 3 * fit.noise)
    lags = range(1, min(len(series), round(_PERSISTENCE_SECONDS * fps)))
    return max(
        1 + 2 * sum(np.vdot(series[lag:], series[:-lag]) for lag in lags) / max(np.vdot(series, series), 1e-12), 1
    )


def _turns(
    rig: CameraRig, prior: CameraPrior, seen: Observations, rows: np.ndarray, frame: np.ndarray, fps: float
) -> Float[np.ndarray, "N V 3 3"]:
    """Each camera's turn is measured in these rows, and then smoothed over time and people."""
    blocks = np.array_split(rows, len(rows) // _SWAY_BLOCK + 1)
    turns = np.concatenate([bundle.adjust(rig, prior.fixed(), seen.select(block), steps=4).turns for block in blocks])
    sums = np.zeros((np.ptp(frame) + 1, len(rig), 4))
    np.add.at(
        sums,
        frame[rows] - frame.min(),
        np.pad(turns, ((0, 0), (0, 0), (0, 1)), constant_values=1) * in_view(seen.keypoints[rows])[..., None],
    )
    # The wide kernel counts only where no turn was measured, and holds the nearest.
    near, wide = (ndimage.gaussian_filter1d(sums, seconds * fps, axis=0) for seconds in (_SWAY_SECONDS, 1.0))
    sums = (near + 1e-3 * wide)[frame - frame.min()]
    smooth = sums[..., :3] / np.maximum(sums[..., 3:], 1e-9)
    return Rotation.from_rotvec(-smooth.reshape(-1, 3)).as_matrix().reshape(*smooth.shape, 3)
