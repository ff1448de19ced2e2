"""The files that a lifter's result can be saved as."""

import functools
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
from jaxtyping import Float

from hpejax import formats, viz
from hpejax.errors import require
from hpejax.motion import CapturedMotion
from hpejax.multiview import Reconstruction
from hpejax.runtime.files import PathLike, choose_writer, write_npz

_ARRAYS = ("joints_3d", "joint_names", "canonical", "rotations", "world", "frame", "time", "fps")


class Savable(Protocol):
    """What the writers need of `LiftedPoses`, which imports them."""

    @property
    def reconstruction(self) -> Reconstruction: ...

    @property
    def frame(self) -> np.ndarray: ...

    @property
    def time(self) -> np.ndarray: ...

    @property
    def fps(self) -> float: ...

    def trajectories(self) -> Float[np.ndarray, "N K J 3"]: ...

    def angles(self) -> Mapping[str, Float[np.ndarray, "N K"]]: ...

    def to_motion(self) -> CapturedMotion: ...


def writer(path: PathLike, *, angles: bool) -> Callable[[Savable, PathLike], None]:
    tables = {".npz": _save_npz, ".csv": _save_csv}
    writers: dict[str, Callable[..., None]] = {key: functools.partial(tables[key], angles=angles) for key in tables}
    save = choose_writer(path, writers | {".trc": _save_motion, ".bvh": _save_motion, ".gif": _save_gif})
    require(save in writers.values() or not angles, f"`angles=` needs a .csv or .npz output, not {path}.")
    return save


def _save_npz(result: Savable, path: PathLike, angles: bool) -> None:
    arrays = {name: getattr(result, name) for name in _ARRAYS if getattr(result, name) is not None}
    if angles:
        named = result.angles()
        arrays |= {"angles": np.stack(list(named.values()), axis=-1), "angle_names": list(named)}
    write_npz(path, result.reconstruction.source.labels() | arrays)


def _save_csv(result: Savable, path: PathLike, angles: bool) -> None:
    joints = result.trajectories()
    rows, views = joints.shape[:2]
    source = result.reconstruction.source
    columns = {"clip": source.clip, "person": source.person, "frame": result.frame, "time": np.round(result.time, 6)}
    labels = {name: np.repeat(column, views) for name, column in columns.items() if column is not None}
    if views > 1:
        labels["view"] = np.tile(np.arange(views), rows)
    named = result.angles() if angles else {}
    values = np.column_stack([joints.reshape(rows * views, -1), *(angle.ravel() for angle in named.values())])
    names = [f"{name}_{axis}" for name in result.reconstruction.skeleton.joints for axis in "xyz"]
    formats.write_csv(path, values, [*names, *named], labels)


def _save_motion(result: Savable, path: PathLike) -> None:
    require(
        result.trajectories().shape[1] == len(_tracks(result)) == 1,
        f"`output={path}`: this format holds one motion, not several views, clips or people. Write .npz or .csv.",
    )
    result.to_motion().save(path)


def _save_gif(result: Savable, path: PathLike) -> None:
    """Several clips or people are played one after another."""
    found = result.reconstruction
    tracks = _tracks(result)
    if found.source.time is not None and len(tracks) == 1:
        result.to_motion().save(path)
        return
    joints = result.trajectories()[np.concatenate(tracks), 0]
    viz.save_animation(path, joints, found.skeleton, result.fps, floor=found.world is not None)


def _tracks(result: Savable) -> list[np.ndarray]:
    return result.reconstruction.source.groups("clip", "person")
