"""Many uncalibrated views, one motion.

Every instant is first fused on its own. Where the cameras stand still they are then calibrated, and each
person's trajectory is fitted under them, which also gives a world frame.
"""

import functools
import logging
from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from hpejax import skeletons
from hpejax.formats.timing import DEFAULT_FPS
from hpejax.multiview import epipolar, ground
from hpejax.multiview.calibration import calibrate
from hpejax.multiview.instants import LIFTER_STD, fuse_instants
from hpejax.multiview.trajectory import TrajectoryFit
from hpejax.runtime import devices
from hpejax.structures import Poses
from hpejax.tracking.people import in_view

_log = logging.getLogger(__name__)

DEFAULT_HEIGHT = 1.7

# A rig is given up if it explains the detections this much worse than free cameras do.
_WORST_RIG = 3.0


class Fused(NamedTuple):
    """In metres for a person of `DEFAULT_HEIGHT`. NaN for what no camera saw."""

    in_camera: Float[np.ndarray, "N V J 3"]  # About any origin.
    world: Float[np.ndarray, "N J 3"]  # NaN where the cameras move.


def fuse(
    poses: Poses, start: Float[np.ndarray, "N J 3"], rotations: Float[np.ndarray, "N V 3 3"], inverse_distance: float
) -> Fused:
    """Refines a lifter's `mean_pose` and rotations. Joints that the lifter does not know are NaN in `start`."""
    skeleton, seen = poses.skeleton, in_view(poses.keypoints)
    unknown = np.isnan(start).all(axis=(0, 2))
    spread = jnp.where(unknown, 4 * LIFTER_STD, LIFTER_STD)
    fuse_rows = functools.partial(fuse_instants, inverse_distance=jnp.array(inverse_distance), spread=spread)
    instants = devices.map_rows(fuse_rows, poses.keypoints, _at_parents(start, skeleton), rotations, per_device=1024)
    scale = DEFAULT_HEIGHT / np.maximum(skeletons.stature(instants.pose, skeleton), 1e-6)
    shapes, rotations = instants.pose * scale[:, None, None], instants.rotations
    fused = Fused(shapes[:, None] @ rotations.mT, np.full(shapes.shape, np.nan, np.float32))

    residuals = instants.residuals * scale[:, None, None, None]
    for rows in _rigs(poses):
        rows = rows[seen[rows].any(axis=1)]
        views = np.flatnonzero(seen[rows].any(axis=0))
        part, chosen = poses.select(rows, views), np.ix_(rows, views)
        if len(views) > 1 and (static := _fuse_rig(part, shapes[rows], rotations[chosen], residuals[chosen])):
            fused.in_camera[chosen], fused.world[rows] = static

    undetected = (unknown & ~poses.keypoints[..., 2].any(axis=1)) | ~seen.any(axis=1, keepdims=True)
    fused.in_camera[~seen[..., None] | undetected[:, None]] = np.nan
    fused.world[undetected] = np.nan
    return fused


def _at_parents(poses: Float[np.ndarray, "N J 3"], skeleton: skeletons.Skeleton) -> Float[np.ndarray, "N J 3"]:
    """Each NaN joint starts where its nearest known ancestor is."""
    parents = np.maximum(skeleton.parents(), 0)
    for _ in range(4):
        poses = np.where(np.isnan(poses), poses[:, parents], poses)
    return np.nan_to_num(poses)


def _rigs(poses: Poses) -> Iterator[Int[np.ndarray, " M"]]:
    """The rows of each rig; if the file names none, those of each clip whose cameras seem to stand still."""
    if poses.rig is not None:
        yield from (rows for rows in poses.groups("rig") if poses.static[rows[0]])
        return
    for rows in poses.groups("clip"):
        first, *others = poses.keypoints[rows].swapaxes(0, 1)
        if all(epipolar.looks_static(first, other) for other in others):
            yield rows


def _persistence(residuals: Float[np.ndarray, "T V J 2"], fps: float | None) -> float:
    """The errors' autocorrelation time in frames. A real detector misplaces a joint the same way for seconds."""
    series = residuals[:2000].reshape(min(len(residuals), 2000), -1)
    lags = range(1, min(len(series), round(2 * (fps or DEFAULT_FPS))))
    return max(
        1 + 2 * sum(np.vdot(series[lag:], series[:-lag]) for lag in lags) / max(np.vdot(series, series), 1e-12), 1
    )


def _fuse_rig(poses: Poses, shapes: np.ndarray, rotations: np.ndarray, residuals: np.ndarray) -> Fused | None:
    skeleton, tracks = poses.skeleton, poses.groups("clip", "person")
    track = np.zeros(len(poses), int)
    for number, rows in enumerate(tracks):
        track[rows] = number
    free_noise = np.median(np.linalg.norm(residuals, axis=-1)[poses.keypoints[..., 2] > 0])
    persistence = _persistence(np.clip(residuals[np.concatenate(tracks)], -3 * free_noise, 3 * free_noise), poses.fps)
    bones = np.array(skeleton.bones(), int).reshape(-1, 2)
    calibrated = calibrate(poses.keypoints, shapes, rotations, track, bones, persistence)
    if calibrated is None or not calibrated[1] < max(_WORST_RIG * free_noise, 0.01):
        _log.info("Static cameras do not explain %d of the instants, so those are fused one by one.", len(poses))
        return None
    rig, noise = calibrated
    in_order = poses.frame is not None or poses.fps is not None
    # Two views leave only one of a joint's four coordinates free to disagree, so the errors seen are too small.
    noise *= np.sqrt(2 * poses.views / (2 * poses.views - 3)) / np.sqrt(8 / 5)
    fit = TrajectoryFit(rig, noise, skeleton, (poses.fps or DEFAULT_FPS) if in_order else None)
    start = rig.place(shapes[:, None] @ rotations.mT, poses.keypoints)
    frame = np.arange(len(poses)) if poses.frame is None else poses.frame

    fused = Fused(np.empty(poses.keypoints.shape, np.float32), np.empty(shapes.shape, np.float32))
    for rows in tracks:
        points = fit(poses.keypoints[rows], start[rows], frame[rows])
        points *= DEFAULT_HEIGHT / np.median(skeletons.stature(points, skeleton))
        fused.in_camera[rows] = points[:, None] @ rig.camera_from_world.mT
        fused.world[rows] = ground.stand(
            points, skeleton, poses.fps or DEFAULT_FPS, -rig.camera_from_world[:, 1].mean(axis=0)
        )
    return fused
