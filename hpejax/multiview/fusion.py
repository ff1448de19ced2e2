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
from hpejax.multiview import epipolar
from hpejax.multiview.calibration import calibrate, place
from hpejax.multiview.ground import find_ground
from hpejax.multiview.instants import LIFTER_STD, fuse_instants
from hpejax.multiview.trajectory import Trajectory, TrajectoryFit
from hpejax.runtime import devices
from hpejax.structures import CameraRig, Poses
from hpejax.tracking.people import by_prominence, in_view

_log = logging.getLogger(__name__)

DEFAULT_HEIGHT = 1.7

# A rig is given up if it explains the detections so much worse than free cameras do, and by over so many metres.
_MAX_RIG_NOISE_RATIO = 3.0
_ACCEPTED_RIG_NOISE = 0.01
_UNKNOWN_JOINT_STD = 4 * LIFTER_STD  # For a joint that the lifter lacks, which starts at its parent.
_PERSISTENCE_FRAMES = 2000
_PERSISTENCE_SECONDS = 2


class Fused(NamedTuple):
    """In metres, with each scene's most prominent person of `DEFAULT_HEIGHT`. NaN for what no camera saw.

    Attributes:
        in_camera: about any origin.
        world, uncertainty: NaN where the cameras move.
        cameras: in the world of each scene, which is one clip of one rig.
    """

    in_camera: Float[np.ndarray, "N V J 3"]
    world: Float[np.ndarray, "N J 3"]
    uncertainty: Float[np.ndarray, "N J"]
    cameras: list[CameraRig]


def fuse(
    poses: Poses, start: Float[np.ndarray, "N J 3"], rotations: Float[np.ndarray, "N V 3 3"], inverse_distance: float
) -> Fused:
    """Refines a lifter's `mean_pose` and rotations. Joints that the lifter does not know are NaN in `start`."""
    skeleton = poses.skeleton
    seen = in_view(poses.keypoints)
    unknown = np.isnan(start).all(axis=(0, 2))
    prior_std = jnp.where(unknown, _UNKNOWN_JOINT_STD, LIFTER_STD)
    fuse_rows = functools.partial(fuse_instants, inverse_distance=jnp.array(inverse_distance), prior_std=prior_std)
    instants = devices.map_rows(fuse_rows, poses.keypoints, _at_parents(start, skeleton), rotations, per_device=1024)
    scale = DEFAULT_HEIGHT / np.maximum(skeletons.stature(instants.pose, skeleton), 1e-6)
    shapes = instants.pose * scale[:, None, None]
    rotations = instants.rotations
    nowhere = np.full(shapes.shape, np.nan, np.float32)
    fused = Fused(shapes[:, None] @ rotations.mT, nowhere, nowhere[..., 0].copy(), [])

    residuals = instants.residuals * scale[:, None, None, None]
    for rows in _rigs(poses):
        rows = rows[seen[rows].any(axis=1)]
        views = np.flatnonzero(seen[rows].any(axis=0))
        part = poses.select(rows, views)
        chosen = np.ix_(rows, views)
        if len(views) > 1 and (static := _fuse_rig(part, shapes[rows], rotations[chosen], residuals[chosen])):
            fused.in_camera[chosen] = static.in_camera
            fused.world[rows] = static.world
            fused.uncertainty[rows] = static.uncertainty
            fused.cameras.extend(rig.spread_over(views, poses.views) for rig in static.cameras)

    undetected = (unknown & ~poses.keypoints[..., 2].any(axis=1)) | ~seen.any(axis=1, keepdims=True)
    fused.in_camera[~seen[..., None] | undetected[:, None]] = np.nan
    fused.world[undetected] = fused.uncertainty[undetected] = np.nan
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
    series = residuals[:_PERSISTENCE_FRAMES].reshape(-1, residuals[0].size)
    lags = range(1, min(len(series), round(_PERSISTENCE_SECONDS * (fps or DEFAULT_FPS))))
    return max(
        1 + 2 * sum(np.vdot(series[lag:], series[:-lag]) for lag in lags) / max(np.vdot(series, series), 1e-12), 1
    )


def _fuse_rig(poses: Poses, shapes: np.ndarray, rotations: np.ndarray, residuals: np.ndarray) -> Fused | None:
    skeleton = poses.skeleton
    tracks = poses.groups("clip", "person")
    track = np.zeros(len(poses), int)
    for number, rows in enumerate(tracks):
        track[rows] = number
    free_noise = np.median(np.linalg.norm(residuals, axis=-1)[poses.keypoints[..., 2] > 0])
    persistence = _persistence(np.clip(residuals[np.concatenate(tracks)], -3 * free_noise, 3 * free_noise), poses.fps)
    bones = np.array(skeleton.bones(), int).reshape(-1, 2)
    calibrated = calibrate(poses.keypoints, shapes, rotations, track, bones, persistence)
    if calibrated is None or not calibrated.noise < max(_MAX_RIG_NOISE_RATIO * free_noise, _ACCEPTED_RIG_NOISE):
        _log.info("Static cameras do not explain %d of the instants, so those are fused one by one.", len(poses))
        return None
    rig, noise = calibrated
    in_order = poses.frame is not None or poses.fps is not None
    # Two views leave only one of a joint's four coordinates free to disagree, so the errors seen are too small.
    noise *= np.sqrt(2 * poses.views / (2 * poses.views - 3)) / np.sqrt(8 / 5)
    fit = TrajectoryFit(rig, noise, skeleton, (poses.fps or DEFAULT_FPS) if in_order else None)
    start = place(rig, shapes[:, None] @ rotations.mT, poses.keypoints)
    frame = np.arange(len(poses)) if poses.frame is None else poses.frame

    def stature(points: np.ndarray) -> float:
        return float(np.median(skeletons.stature(points, skeleton)))

    def trajectory(rows: np.ndarray, *, has_company: bool) -> Trajectory:
        found = fit(poses.keypoints[rows], start[rows], frame[rows])
        if not has_company:
            return found
        # The lifter gave everybody one height. Now that the rays have told this person's, it must not bias the fit.
        sized = shapes[rows] * stature(found.points) / DEFAULT_HEIGHT
        placed = place(rig, sized[:, None] @ rotations[rows].mT, poses.keypoints[rows])
        return fit(poses.keypoints[rows], placed, frame[rows])

    in_camera = np.empty(poses.keypoints.shape, np.float32)
    fused = Fused(in_camera, np.empty(shapes.shape, np.float32), np.empty(shapes.shape[:2], np.float32), [])
    for scene in poses.groups("clip"):
        people = [scene[rows] for rows in by_prominence(poses.select(scene))]
        trajectories = [trajectory(rows, has_company=len(people) > 1) for rows in people]
        scale = DEFAULT_HEIGHT / stature(trajectories[0].points)
        scaled = [scale * found.points for found in trajectories]
        ground = find_ground(scaled, skeleton, poses.fps or DEFAULT_FPS, -rig.rotation[:, 1].mean(axis=0))
        fused.cameras.append(rig.in_world(scale, *ground))
        for rows, points, found in zip(people, scaled, trajectories, strict=True):
            fused.in_camera[rows] = points[:, None] @ rig.rotation.mT
            fused.world[rows] = points @ ground.rotation.T + ground.shift
            fused.uncertainty[rows] = scale * found.uncertainty
    return fused
