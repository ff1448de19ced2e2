"""One person of a `Motion` in the formats that other programs open."""

import logging
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from hpejax import body, formats, viz
from hpejax.formats.motion.body_motion import pose_between
from hpejax.formats.timing import steady_frames
from hpejax.motion.body_fit import BodyFit
from hpejax.runtime.files import PathLike
from hpejax.structures import Motion

_log = logging.getLogger(__name__)

SUFFIXES = (".npz", ".csv", ".trc", ".bvh", ".gif")

_MILLIMETRES = 1000


def write_csv(path: PathLike, motion: Motion, person: int, angles: Mapping[str, Float[np.ndarray, " T"]]) -> None:
    joints = _MILLIMETRES * motion.joints[:, person].reshape(len(motion.time), -1)
    names = [f"{name}_{axis}" for name in motion.joint_names for axis in "xyz"]
    labels = {"frame": motion.frame, "time": np.round(motion.time, 6)}
    formats.write_csv(path, np.column_stack([joints, *angles.values()]), [*names, *angles], labels)


def write_trc(path: PathLike, motion: Motion, person: int) -> None:
    joints = _MILLIMETRES * motion.joints[:, person]
    formats.write_trc(path, joints, motion.joint_names, motion.frame, motion.time, motion.fps)


def write_bvh(path: PathLike, motion: Motion, fit: BodyFit) -> None:
    frames = np.arange(len(motion.time))
    shown = np.flatnonzero(np.isfinite(fit.poses.error))
    if len(shown) < len(frames):
        _log.info("BVH has no gaps, so %d frames with nobody hold the pose before them.", len(frames) - len(shown))
    held = shown[np.maximum(np.searchsorted(shown, frames, side="right") - 1, 0)]
    rows = _steady_rows(motion)
    pose = pose_between(np.asarray(fit.poses.pose)[held], rows)
    translation = np.column_stack([np.interp(rows, frames, axis) for axis in np.asarray(fit.poses.translation)[held].T])
    rest = np.asarray(body.forward_joints(fit.body, np.zeros_like(pose[0]), fit.poses.shape))
    root_path = fit.scale * (rest[0] + translation)
    formats.write_bvh(path, fit.body.joint_names, fit.body.parents, fit.scale * rest, pose, root_path, motion.fps)


def write_gif(path: PathLike, motion: Motion, person: int) -> None:
    joints = _MILLIMETRES * motion.joints[np.round(_steady_rows(motion)).astype(int), person]
    viz.save_animation(path, joints, motion.skeleton, motion.fps, floor=motion.has_floor)


def _steady_rows(motion: Motion) -> Float[np.ndarray, " N"]:
    """The fractional rows at a constant rate, for formats that have no other."""
    return np.round(steady_frames(motion.time - motion.time[0], motion.fps)[1], 6)
