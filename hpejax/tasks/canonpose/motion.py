"""A lifter's result, and the files it can be saved as."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Float

from hpejax import capture, formats, viz
from hpejax.errors import require
from hpejax.formats import Poses
from hpejax.formats.files import PathLike, write_npz
from hpejax.skeletons import Skeleton

# From a camera's axes to x right, y up and z towards the camera.
_Y_UP = np.array([1, -1, -1], np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Motion:
    """3D joints in mm, NaN where there is nobody.

    Attributes:
        joints_3d: root-centred, in each camera's axes.
        canonical, rotations: the same as a pose that no camera defines and a rotation; `joints_3d` is
            `canonical @ rotations.mT`.
        world: with y up and the floor at 0, if static cameras were fused.
        fused: whether the views hold one pose, rather than each its own estimate.
        source: the 2D poses that it came from, row by row.
    """

    joints_3d: Float[np.ndarray, "N V J 3"]
    canonical: Float[np.ndarray, "N V J 3"]
    rotations: Float[np.ndarray, "N V 3 3"]
    world: Float[np.ndarray, "N J 3"] | None
    skeleton: Skeleton
    fused: bool
    source: Poses

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.skeleton.joints

    @property
    def fps(self) -> float:
        return self.source.fps or capture.USUAL_FPS

    @property
    def frame(self) -> np.ndarray:
        return np.arange(len(self.source)) if self.source.frame is None else self.source.frame

    def save(self, path: PathLike) -> None:
        """Writes `.npz`, `.csv`, `.trc` or `.gif`, by the extension."""
        writer(path)(self, path)

    def _trajectories(self) -> Float[np.ndarray, "N K J 3"]:
        """Joints with y up: in the world if there is one, else as the first camera or each unfused one saw them."""
        if self.world is not None:
            return self.world[:, None]
        return self.joints_3d[:, : 1 if self.fused else None] * _Y_UP


def writer(path: PathLike) -> Callable[[Motion, PathLike], None]:
    writers = {".npz": _save_npz, ".csv": _save_csv, ".trc": _save_trc, ".gif": _save_gif}
    suffix = epath.Path(path).suffix.lower()
    require(suffix in writers, f"--output={path}: the extension must be one of {', '.join(writers)}.")
    require(not epath.Path(path).is_dir(), f"--output={path} is a folder. Name a file.")
    return writers[suffix]


def _save_npz(motion: Motion, path: PathLike) -> None:
    arrays = {name: getattr(motion, name) for name in ("joints_3d", "joint_names", "canonical", "rotations", "world")}
    known = {name: array for name, array in arrays.items() if array is not None}
    write_npz(path, known | motion.source.labels() | {"frame": motion.frame, "fps": motion.fps})


def _save_csv(motion: Motion, path: PathLike) -> None:
    joints = motion._trajectories()
    views = joints.shape[1]
    labels: dict[str, Any] = {"clip": motion.source.clip, "person": motion.source.person, "frame": motion.frame}
    labels["time"] = np.round(motion.frame / motion.fps, 6)
    labels = {name: np.repeat(column, views) for name, column in labels.items() if column is not None}
    labels |= {"view": np.tile(np.arange(views), len(joints))} if views > 1 else {}
    formats.write_csv(path, joints.reshape(-1, *joints.shape[2:]), motion.joint_names, labels)


def _save_trc(motion: Motion, path: PathLike) -> None:
    joints, tracks = motion._trajectories(), motion.source.groups("clip", "person")
    require(
        joints.shape[1] == len(tracks) == 1,
        f"--output={path}: TRC holds one motion, not several views, clips or people. Write .npz or .csv.",
    )
    frame = motion.frame[tracks[0]].astype(int)
    # OpenSim expects a steady rate, so frames that the input skips become gaps.
    steady = np.full((frame[-1] - frame[0] + 1, *joints.shape[2:]), np.nan, np.float32)
    steady[frame - frame[0]] = joints[tracks[0], 0]
    formats.write_trc(path, steady, motion.joint_names, np.arange(frame[0], frame[-1] + 1), motion.fps)


def _save_gif(motion: Motion, path: PathLike) -> None:
    joints = motion._trajectories()[np.concatenate(motion.source.groups("clip", "person")), 0]
    viz.save_animation(path, joints, motion.skeleton, motion.fps, floor=motion.world is not None)
