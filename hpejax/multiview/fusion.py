"""Many views, one pose: in a world for cameras that stay in place, and instant by instant for those that travel."""

import functools
import logging
from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from hpejax import skeletons
from hpejax.multiview import epipolar
from hpejax.multiview.calibration import Survey
from hpejax.multiview.instants import LIFTER_STD, fuse_instants
from hpejax.multiview.lifting import DEFAULT_HEIGHT
from hpejax.multiview.scenes import Scene, Shapes, fit_scenes
from hpejax.multiview.triangulation import detector_noise
from hpejax.multiview.views import evenly
from hpejax.runtime import devices
from hpejax.structures import CameraRig, Poses
from hpejax.tracking.people import in_view

_log = logging.getLogger(__name__)

DOUBTFUL_MISFIT = 1.3
_MAX_MISFIT = 1.7  # From here on, cameras are taken to travel.
_MAX_MISFIT_OF_A_STATED_RIG = 3.0
_CHECKED_ROWS = 128
_ACCEPTED_RIG_NOISE = 0.012  # Metres.
_UNKNOWN_JOINT_STD = 4 * LIFTER_STD  # For a joint that the lifter lacks, which starts at its parent.


class Lifts(NamedTuple):
    """A lifter's estimates of its K joints: the mean over the views, and each view's own.

    Attributes:
        rotations: camera from `mean`.
    """

    mean: Float[np.ndarray, "N K 3"]
    rotations: Float[np.ndarray, "N V 3 3"]
    shapes: Shapes
    inverse_distance: float


class Fused(NamedTuple):
    """In metres, with each scene's most prominent person of `DEFAULT_HEIGHT`. NaN for what no camera saw.

    Attributes:
        in_camera: about any origin.
        world, uncertainty: NaN where the cameras travel.
        scenes: each clip of each rig, with the views that it has.
    """

    in_camera: Float[np.ndarray, "N V J 3"]
    world: Float[np.ndarray, "N J 3"]
    uncertainty: Float[np.ndarray, "N J"]
    scenes: list[tuple[Scene, Int[np.ndarray, " U"]]]


def fuse(poses: Poses, lifts: Lifts, known: CameraRig, survey: Survey | None = None) -> Fused:
    """The lifter's joints are the first of the poses'.

    Args:
        known: whatever is given of the cameras.
        survey: of all the rows, if they come from `match_cameras`.
    """
    seen = in_view(poses.keypoints)
    count = lifts.mean.shape[1]
    nowhere = np.full((len(poses), len(poses.skeleton), 3), np.nan, np.float32)
    fused = Fused(np.full_like(poses.keypoints, np.nan), nowhere, nowhere[..., 0].copy(), [])
    is_given = known.is_calibrated.all()
    for rows in [np.arange(len(poses))] if is_given else _rigs(poses):
        rows = rows[seen[rows].any(axis=1)]
        if not (seen[rows].sum(axis=1) >= min(2, poses.views)).any():
            continue
        own = survey or Survey.of_poses(known, poses.keypoints[rows, :, :count], lifts.shapes.lifted[rows])
        shapes = own and lifts.shapes._replace(lifted=lifts.shapes.lifted[np.ix_(rows, own.views)])
        scenes = fit_scenes(poses.select(rows, own.views), shapes, own) if own and shapes else []
        misfit = _misfit(scenes[0], poses, lifts, rows) if scenes else np.inf
        if not own or not (is_given or misfit < (_MAX_MISFIT if survey else _MAX_MISFIT_OF_A_STATED_RIG)):
            _log.info(
                "Cameras that stay in place do not explain %d of the instants. Those are fused one by one.", len(rows)
            )
            continue
        for scene in scenes:
            fused.in_camera[np.ix_(rows[scene.rows], own.views)] = scene.world[:, None] @ scene.cameras.rotation.mT
            fused.world[rows[scene.rows]] = scene.world
            fused.uncertainty[rows[scene.rows]] = scene.uncertainty * (misfit**2 if misfit > DOUBTFUL_MISFIT else 1)
            fused.scenes.append((scene._replace(misfit=misfit), own.views))

    rest = np.flatnonzero(np.isnan(fused.world[:, 0, 0]) & seen.any(axis=1))
    if len(rest):
        fused.in_camera[rest] = _each_instant(poses, lifts, rest)[0]
    is_lifted = (np.arange(len(poses.skeleton)) < count) & lifts.shapes.lifted.any()
    undetected = (~is_lifted & ~poses.keypoints[..., 2].any(axis=1)) | ~seen.any(axis=1, keepdims=True)
    fused.in_camera[~seen[..., None] | undetected[:, None]] = np.nan
    fused.world[undetected] = fused.uncertainty[undetected] = np.nan
    return fused


def _misfit(scene: Scene, poses: Poses, lifts: Lifts, rows: Int[np.ndarray, " M"]) -> float:
    """The rig's errors over those of cameras that are free in every frame. It is 0.8 to 1.2 for real tripods."""
    if poses.views == 1 or scene.noise < _ACCEPTED_RIG_NOISE or not lifts.mean.any():
        return 1.0
    sample = evenly(rows[in_view(poses.keypoints[rows]).sum(axis=1) > 1], _CHECKED_ROWS)
    return scene.noise / detector_noise(_each_instant(poses, lifts, sample)[1], poses.keypoints[sample, ..., 2])


def _each_instant(
    poses: Poses, lifts: Lifts, rows: Int[np.ndarray, " N"]
) -> tuple[Float[np.ndarray, "N V J 3"], Float[np.ndarray, "N V J"]]:
    """The joints in each camera's axes, and their reprojection errors."""
    skeleton = poses.skeleton
    count = lifts.mean.shape[1]
    prior_std = jnp.where(np.arange(len(skeleton)) < count, LIFTER_STD, _UNKNOWN_JOINT_STD)
    fuse_rows = functools.partial(
        fuse_instants, inverse_distance=jnp.array(lifts.inverse_distance), prior_std=prior_std
    )
    start = lifts.mean[rows][:, skeleton.stand_ins(count)]
    instants = devices.map_rows(fuse_rows, poses.keypoints[rows], start, lifts.rotations[rows], per_device=1024)
    scale = (DEFAULT_HEIGHT / np.maximum(skeletons.stature(instants.pose, skeleton), 1e-6))[:, None, None]
    errors = scale * np.linalg.norm(instants.residuals, axis=-1)
    return (scale * instants.pose)[:, None] @ instants.rotations.mT, errors


def _rigs(poses: Poses) -> Iterator[Int[np.ndarray, " M"]]:
    """The rows of each rig; if the file names none, those of each clip whose cameras seem to stand still."""
    if poses.rig is not None:
        yield from (rows for rows in poses.groups("rig") if poses.static[rows[0]])
        return
    for rows in poses.groups("clip"):
        first, *others = poses.keypoints[rows].swapaxes(0, 1)
        if all(epipolar.looks_static(first, other) for other in others):
            yield rows
