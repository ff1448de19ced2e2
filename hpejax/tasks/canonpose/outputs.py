"""The files that a lifter's result can be saved as."""

import functools
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from hpejax import body, formats, viz
from hpejax.errors import reading, require
from hpejax.formats.motion.body_motion import pose_between
from hpejax.formats.timing import frame_range, steady_frames
from hpejax.runtime.files import PathLike, choose_writer, write_npz

if TYPE_CHECKING:
    from hpejax.tasks.canonpose.motion import Motion

_log = logging.getLogger(__name__)


def writer(path: PathLike, *, angles: bool) -> Callable[["Motion", PathLike], None]:
    tables = {".npz": _save_npz, ".csv": _save_csv}
    writers: dict[str, Callable[..., None]] = {key: functools.partial(tables[key], angles=angles) for key in tables}
    save = choose_writer(path, writers | {".trc": _save_trc, ".bvh": _save_bvh, ".gif": _save_gif})
    require(save in writers.values() or not angles, f"`output={path}` has no place for `angles=`. Write .csv or .npz.")
    return save


def _save_npz(motion: "Motion", path: PathLike, angles: bool) -> None:
    arrays = {name: getattr(motion, name) for name in ("joints_3d", "joint_names", "canonical", "rotations", "world")}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    if angles:
        named = motion.angles()
        arrays |= {"angles": np.stack(list(named.values()), axis=-1), "angle_names": list(named)}
    write_npz(path, arrays | motion.source.labels() | {"frame": motion.frame, "time": motion.time, "fps": motion.fps})


def _save_csv(motion: "Motion", path: PathLike, angles: bool) -> None:
    joints = motion.trajectories()
    rows, views = joints.shape[:2]
    labels: dict[str, Any] = {"clip": motion.source.clip, "person": motion.source.person, "frame": motion.frame}
    labels["time"] = np.round(motion.time, 6)
    labels = {name: np.repeat(column, views) for name, column in labels.items() if column is not None}
    labels |= {"view": np.tile(np.arange(views), rows)} if views > 1 else {}
    named = motion.angles() if angles else {}
    values = np.column_stack([joints.reshape(rows * views, -1), *(angle.ravel() for angle in named.values())])
    names = [f"{name}_{axis}" for name in motion.joint_names for axis in "xyz"]
    formats.write_csv(path, values, [*names, *named], labels)


def _save_trc(motion: "Motion", path: PathLike) -> None:
    frames, rows, time = _every_frame(motion, path)
    joints = np.where(rows[:, None, None] < 0, np.nan, motion.trajectories()[rows, 0])
    formats.write_trc(path, joints, motion.joint_names, frames, time, motion.fps)


def _save_bvh(motion: "Motion", path: PathLike) -> None:
    _, rows, time = _every_frame(motion, path)
    model, fit, scale = motion.fit
    shown = np.flatnonzero((rows >= 0) & np.isfinite(np.asarray(fit.error))[rows])
    if len(shown) < len(rows):
        _log.info("BVH has no gaps, so %d frames with nobody hold the pose before them.", len(rows) - len(shown))
    held = rows[shown[np.maximum(np.searchsorted(shown, np.arange(len(rows)), side="right") - 1, 0)]]
    pose, translation = np.asarray(fit.pose)[held], np.asarray(fit.translation)[held]
    if motion.source.time is not None:  # The format has one frame rate.
        steps = steady_frames(time - time[0], motion.fps)[1]
        pose = pose_between(pose, steps)
        translation = np.column_stack([np.interp(steps, np.arange(len(time)), axis) for axis in translation.T])
    rest = np.asarray(body.forward_joints(model, np.zeros_like(pose[0]), fit.shape))
    root_path = scale * (rest[0] + translation)
    formats.write_bvh(path, model.joint_names, model.parents, scale * rest, pose, root_path, motion.fps)


def _save_gif(motion: "Motion", path: PathLike) -> None:
    tracks = motion.source.groups("clip", "person")
    if motion.source.time is not None:
        tracks = [rows[np.round(steady_frames(motion.time[rows], motion.fps)[1]).astype(int)] for rows in tracks]
    joints = motion.trajectories()[np.concatenate(tracks), 0]
    viz.save_animation(path, joints, motion.skeleton, motion.fps, floor=motion.world is not None)


def _every_frame(
    motion: "Motion", path: PathLike
) -> tuple[Int[np.ndarray, " T"], Int[np.ndarray, " T"], Float[np.ndarray, " T"]]:
    """Every frame from the first to the last; its row, or -1 where the input skips it; and its time."""
    tracks = motion.source.groups("clip", "person")
    require(
        motion.trajectories().shape[1] == len(tracks) == 1,
        f"`output={path}`: this format holds one motion, not several views, clips or people. Write .npz or .csv.",
    )
    frame = motion.frame[tracks[0]].astype(int)
    with reading(f"`output={path}`", "one motion"):
        frames = frame_range(frame)
    rows = np.full(len(frames), -1)
    rows[frame - frame[0]] = tracks[0]
    return frames, rows, np.interp(frames, frame, motion.time[tracks[0]])
