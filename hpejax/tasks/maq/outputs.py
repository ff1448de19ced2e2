"""Everybody's motion in a video, and the files that it can be saved as."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
from etils import epath
from jaxtyping import UInt8

from hpejax import body as bodies
from hpejax import viz
from hpejax.body.keypoints import named_joints
from hpejax.errors import require
from hpejax.formats import BodyMotion, write_body_motion
from hpejax.formats.media import video
from hpejax.formats.media.footage import Footage
from hpejax.formats.motion.body_motion import pose_between
from hpejax.formats.motion.mot import write_mot
from hpejax.formats.timing import steady_frames
from hpejax.motion import CapturedMotion, from_camera_axes
from hpejax.runtime import devices
from hpejax.runtime.files import PathLike, choose_writer, is_vacant
from hpejax.skeletons import Skeleton
from hpejax.skeletons.body_trees import BODY_JOINTS
from hpejax.structures import Camera, Poses
from hpejax.tasks.maq.tracking import Sightings

_FACE = 5  # The first of the extra joints: nose, eyes and ears.
_MOTION_SUFFIXES = (".trc", ".csv", ".bvh")


@dataclasses.dataclass(frozen=True)
class VideoCapture:
    """Everybody in a video. `seen` is in the video's own pixels, and the axes of `camera`."""

    footage: Footage
    camera: Camera
    body: bodies.Body
    seen: Sightings

    @property
    def fps(self) -> float:
        assert self.footage.fps
        return self.footage.fps

    @property
    def people(self) -> int:
        return int(self.seen.person.max(initial=-1)) + 1

    def poses(self) -> Poses:
        """The 2D keypoints of the body's joints, and of COCO's face. Outside the image they are missing."""
        found = self.seen.found
        body = self.body.select_vertices(())
        parts = found.pose, found.shape, found.translation
        extra = devices.map_rows(
            lambda p, s, t: bodies.forward(body, p, s, translation=t).extra_joints, *parts, per_device=256
        )
        points = np.hstack([found.keypoints[:, :BODY_JOINTS], self.camera.project(extra[:, :_FACE])])
        inside = np.all(np.abs(points - self.camera.center) <= np.divide(self.camera.size, 2), axis=-1, keepdims=True)
        keypoints = inside * np.dstack([points, np.broadcast_to(found.visibility[:, None], points.shape[:2])])
        skeleton = Skeleton.from_names(body.joint_names[:BODY_JOINTS] + body.extra_joint_names[:_FACE])
        return Poses(
            keypoints[:, None].astype(np.float32),
            skeleton,
            None,
            self.seen.frame,
            self.seen.person,
            fps=self.fps,
            time=self.footage.time_of(self.seen.frame),
        )

    def to_motion(self) -> CapturedMotion:
        """Everybody's joints in each frame of the video, in metres, and NaN where they are not visible.

        People are in the order of their track numbers. The axes are the camera's, with y up.
        """
        require(self.people, "Nobody was found, so there is no motion. A lower `threshold=` finds more.")
        found = self.seen.found
        rows, skeleton = named_joints(self.body, found.pose, found.shape, found.translation)
        frame = np.arange(self.footage.count)
        joints = np.full((len(frame), self.people, *rows.shape[1:]), np.nan, np.float32)
        joints[self.seen.frame, self.seen.person] = rows
        time = frame / self.fps if self.footage.time is None else self.footage.time
        return from_camera_axes(joints, skeleton, frame, time, self.fps, self.camera)

    def motion(self, person: int) -> tuple[BodyMotion, dict[str, np.ndarray]]:
        """One person from first to last sight, and the file's other arrays. While hidden, they keep their pose."""
        rows = np.flatnonzero(self.seen.person == person)
        seen = self.seen.frame[rows]
        found = self.seen.found
        frames = np.arange(seen[0], seen[-1] + 1)
        time = self.footage.time
        steps = np.arange(len(frames))
        if time is not None:  # The file has one frame rate.
            steps = steady_frames(time[frames] - time[frames[0]], self.fps)[1]
        latest = rows[np.searchsorted(seen, frames, side="right") - 1]
        pose = found.pose[latest] if time is None else pose_between(found.pose[latest], steps)
        path = np.stack([np.interp(frames[0] + steps, seen, axis) for axis in found.translation[rows].T], axis=-1)
        shape = found.shape[rows].mean(axis=0)
        motion = BodyMotion(pose, path.astype(np.float32), shape, self.fps, "-y", not self.body.is_open)
        nearest = np.round(steps).astype(int)
        start = frames[0] / self.fps if time is None else time[frames[0]]
        return motion, {
            "expression": found.expression[latest[nearest]],
            "frame": frames[nearest],
            "time": start + np.arange(len(steps)) / self.fps,
            "visible": np.isin(frames[nearest], seen),
        }

    def overlays(self) -> Iterator[UInt8[np.ndarray, "H W 3"]]:
        """Each frame of the video under its bodies."""
        for frame, picture in enumerate(self.footage.pictures()):
            yield with_bodies(np.asarray(picture), self.seen, frame, self.body, self.camera)


def with_bodies(
    image: UInt8[np.ndarray, "H W 3"], seen: Sightings, frame: int, body: bodies.Body, camera: Camera
) -> UInt8[np.ndarray, "H W 3"]:
    """The image under the bodies of one frame, each in the colour of its identity."""
    rows = range(*np.searchsorted(seen.frame, [frame, frame + 1]))
    found = seen.found
    meshes = [
        bodies.forward(
            body, found.pose[r], found.shape[r], translation=found.translation[r], expression=found.expression[r]
        ).vertices
        for r in rows
    ]
    return (
        viz.with_meshes(image, np.stack(meshes), np.asarray(body.faces), camera, seen.person[rows]) if rows else image
    )


Writer = Callable[[VideoCapture, PathLike], None]


def writer(path: PathLike, footage: Footage) -> Writer:
    """The writer for this name's extension. A name with none is a new folder."""
    folder = epath.Path(path)
    if folder.is_dir() or not folder.suffix:
        require(
            is_vacant(folder),
            f"`output={path}` exists already, and two videos' people must not mix. Name a new folder.",
        )
        video.check_writable(folder / "overlay.mp4", footage.count)
        return _save_folder
    video.check_writable(path, footage.count)
    writers: dict[str, Writer] = {".npz": _save_npz, ".txt": _save_mot, ".mp4": _save_video, ".gif": _save_video}
    return choose_writer(path, writers | dict.fromkeys(_MOTION_SUFFIXES, _save_motion))


def overlay_writer(path: PathLike, footage: Footage) -> Writer:
    require(epath.Path(path).suffix.lower() in (".mp4", ".gif"), f"`overlay={path}`: give an .mp4 or a .gif.")
    return writer(path, footage)


def _save_folder(capture: VideoCapture, path: PathLike) -> None:
    folder = epath.Path(path)
    for person in range(capture.people):
        motion, more = capture.motion(person)
        write_body_motion(folder / f"person_{person + 1}.npz", motion, **more)
    _save_mot(capture, folder / "tracks.txt")
    if capture.people:
        _save_npz(capture, folder / "keypoints.npz")
    _save_video(capture, folder / "overlay.mp4")


def _save_npz(capture: VideoCapture, path: PathLike) -> None:
    require(capture.people, f"Nobody was found, so {path} is not written. A lower `threshold=` finds more.")
    poses = capture.poses()
    dataclasses.replace(poses, person=capture.seen.person + 1).save(path)


def _save_motion(capture: VideoCapture, path: PathLike) -> None:
    capture.to_motion().save(path)


def _save_mot(capture: VideoCapture, path: PathLike) -> None:
    write_mot(path, capture.seen.tracks, capture.seen.found.confidence * capture.seen.found.visibility)


def _save_video(capture: VideoCapture, path: PathLike) -> None:
    capture.footage.write_video(path, capture.overlays())
