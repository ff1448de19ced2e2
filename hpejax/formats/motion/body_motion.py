"""A body's parameters over time, in AMASS's layout or as many clips in one file; and its meshes as OBJ."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from etils import epath
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from hpejax.errors import reading, require
from hpejax.formats.archives import open_npz
from hpejax.runtime.files import PathLike, write_bytes, write_npz

_JOINT_COUNTS = (22, 24, 52, 55)
_AMASS_RATES = ("mocap_framerate", "mocap_frame_rate")
_UP_AXES = ("y", "z", "-y")


class BodyMotion(NamedTuple):
    """One person's unbroken motion.

    Attributes:
        up: the axis that points up; "-y" in a camera's axes.
        licensed: the shape is one of SMPL's or SMPL-X's, and means something else to the open body.
    """

    pose: Float[np.ndarray, "T J 3"]
    translation: Float[np.ndarray, "T 3"]
    shape: Float[np.ndarray, " S"]
    fps: float
    up: str
    licensed: bool = False
    subject: str = ""


def read_body_motions(path: PathLike) -> list[BodyMotion]:
    """The clips of one `.npz`, or of all under a folder. There, a file's subject is the name of its own folder."""
    source = epath.Path(path)
    if not source.is_dir():
        return _read(source, "")
    motions = [motion for file in _files(source) if has_body_motion(file) for motion in _read(file, file.parent.name)]
    require(motions, f"{path}: it holds no .npz with `poses` and `trans`.")
    return motions


def has_body_motion(path: PathLike) -> bool:
    """Whether this is an `.npz` with `poses`, or a folder with one somewhere under it."""
    source = epath.Path(path)
    if source.is_dir():
        return any(map(has_body_motion, _files(source)))
    if source.suffix.lower() != ".npz":
        return False
    with reading(source, "an .npz file"), source.open("rb") as file:
        return "poses" in open_npz(file)


def body_motion_of(arrays: Mapping[str, Any], *, fps: float | None = None, up: str | None = None) -> BodyMotion:
    """The motion in a file's arrays, checked. `fps` and `up` stand in for those that it lacks."""
    translation = np.asarray(arrays["trans"], np.float32).reshape(-1, 3)
    pose = np.asarray(arrays["poses"], np.float32)
    require(
        len(translation) and pose.size in [3 * joints * len(translation) for joints in _JOINT_COUNTS],
        f"`poses` must hold 24, 52 or 55 axis-angles for each row of `trans`, but has shape {pose.shape}.",
    )
    shape = np.atleast_2d(np.asarray(arrays.get("betas", np.zeros(10)), np.float32))[0]
    require(all(np.isfinite(x).all() for x in (pose, translation, shape)), "it holds values that are not finite.")
    rate = next((float(arrays[key].item()) for key in (*_AMASS_RATES, "fps") if key in arrays), fps or 0)
    require(0 < rate < np.inf, "it needs a positive `mocap_framerate` or `fps`.")
    up = str(arrays.get("up_axis", "z" if any(key in arrays for key in _AMASS_RATES) else up or "y"))
    require(up in _UP_AXES, f"`up_axis` must be one of {', '.join(_UP_AXES)}, not {up}.")
    licensed = "gender" in arrays and not arrays.get("open_body", False)
    return BodyMotion(pose.reshape(len(translation), -1, 3), translation, shape, rate, up, licensed)


def pose_between(pose: Float[np.ndarray, "T J 3"], rows: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N J 3"]:
    """The axis-angles at fractional rows, by spherical linear interpolation."""
    before, after = (Rotation.from_rotvec(pose[edge(rows).astype(int)].reshape(-1, 3)) for edge in (np.floor, np.ceil))
    shares = np.repeat(rows % 1, pose.shape[1])[:, None]
    between = before * Rotation.from_rotvec(shares * (before.inv() * after).as_rotvec())
    return between.as_rotvec().reshape(len(rows), -1, 3).astype(pose.dtype)


def write_body_motion(path: PathLike, motion: BodyMotion, **more: Any) -> None:
    """Writes an `.npz` in AMASS's layout, with any `more` arrays under their names."""
    layout = "smplx" if motion.pose.shape[1] == 55 else "smpl"
    arrays = {"poses": motion.pose.reshape(len(motion.pose), -1), "trans": motion.translation, "betas": motion.shape}
    facts = {"gender": "neutral", "surface_model_type": layout, "up_axis": motion.up, "open_body": not motion.licensed}
    write_npz(path, arrays | dict.fromkeys(_AMASS_RATES, motion.fps) | facts | more)


def write_obj(path: PathLike, vertices: Float[np.ndarray, "V 3"], faces: Int[np.ndarray, "F 3"]) -> None:
    """Writes a triangle mesh as Wavefront OBJ."""
    lines = ("v %.5f %.5f %.5f\n" * len(vertices)) % tuple(vertices.ravel().tolist())
    write_bytes(path, (lines + ("f %d %d %d\n" * len(faces)) % tuple((faces.ravel() + 1).tolist())).encode())


def _read(path: epath.Path, subject: str) -> list[BodyMotion]:
    with reading(path, "a motion file of `poses` and `trans`"), path.open("rb") as file:
        arrays = open_npz(file)
        whole = body_motion_of(arrays)
        count = len(whole.pose)
        clips, subjects = (np.broadcast_to(arrays.get(key, subject), count) for key in ("clip", "subject"))
    starts = np.flatnonzero((clips[1:] != clips[:-1]) | (subjects[1:] != subjects[:-1])) + 1
    return [
        whole._replace(pose=whole.pose[rows], translation=whole.translation[rows], subject=str(subjects[rows[0]]))
        for rows in np.split(np.arange(count), starts)
    ]


def _files(folder: epath.Path) -> Iterator[epath.Path]:
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith("."):
            yield from _files(entry) if entry.is_dir() else [entry]
