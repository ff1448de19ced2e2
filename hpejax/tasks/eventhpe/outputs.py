"""What tracking a recording gives, and the files that it can be saved as."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from etils import epath
from jaxtyping import Array, Float, UInt8

from hpejax import body as bodies
from hpejax import formats, viz
from hpejax.body.keypoints import named_joints
from hpejax.errors import UserError, require
from hpejax.formats.media.video import write_video
from hpejax.motion import CapturedMotion, from_camera_axes
from hpejax.runtime.files import PathLike, choose_writer, write_bytes
from hpejax.structures import Camera
from hpejax.tasks.eventhpe.networks import StartState

_log = logging.getLogger(__name__)

_MIN_SHOWN_PIXELS = 400
_LONGEST_SHOWN_FLOW = 0.04  # Of the image's side.
_MOTION_SUFFIXES = (".trc", ".csv", ".bvh")


class EventStep(NamedTuple):
    """One step's events, summed at each of the sensor's pixels; and its flow, or else the body after it."""

    events: Float[np.ndarray, "H W"]
    flow: Float[Array | np.ndarray, "H W 2"] | None
    pose: Float[np.ndarray, "24 3"] | None = None
    translation: Float[np.ndarray, "3"] | None = None


class EventTrack(NamedTuple):
    """A recording as it is tracked. `steps` can be read once. `edges` are their bounds, in microseconds."""

    steps: Iterator[EventStep]
    edges: range
    camera: Camera
    body: bodies.Body | None
    start: StartState | None

    @property
    def fps(self) -> float:
        return 1e6 / self.edges.step

    def vertices(self, moment: EventStep | StartState) -> Float[np.ndarray, "V 3"]:
        """The body's mesh at the start or after a step, in the camera's axes."""
        assert self.body
        assert self.start
        pose, shape, translation = jax.device_put((moment.pose, self.start.shape, moment.translation))
        return np.asarray(bodies.forward(self.body, pose, shape, translation=translation).vertices)

    def body_motion(self) -> formats.BodyMotion:
        """The body's parameters at the start and after each step, in the camera's axes. It reads `steps`."""
        if self.body is None or self.start is None:
            raise UserError("Only flow was tracked. For a body, give the first frame's pose or keypoints as `start=`.")
        moments = [(self.start.pose, self.start.translation), *((step.pose, step.translation) for step in self.steps)]
        require(len(moments) == len(self.edges), "This track's steps have been read already. Call `track` again.")
        pose, translation = map(np.stack, zip(*moments, strict=True))
        return formats.BodyMotion(pose, translation, self.start.shape, self.fps, "-y", not self.body.is_open)

    def to_motion(self) -> CapturedMotion:
        """The joints at the start and after each step, in metres. It reads `steps`.

        Time is 0 at the start. The axes are the camera's, with y up.
        """
        motion = self.body_motion()
        assert self.body
        shape = np.tile(motion.shape, (len(motion.pose), 1))
        joints, skeleton = named_joints(self.body, motion.pose, shape, motion.translation)
        frame = np.arange(len(joints))
        return from_camera_axes(joints[:, None], skeleton, frame, frame / self.fps, self.fps, self.camera)


def writer(path: PathLike, *, bodies: bool, can_track: bool) -> Callable[[EventTrack, PathLike], None]:
    """The writer for this file's extension, if what it needs is tracked."""
    writers = {".npz": _save_npz, ".obj": _save_obj, ".flo": _save_flo, ".gif": _save_video, ".mp4": _save_video}
    save = choose_writer(path, writers | dict.fromkeys(_MOTION_SUFFIXES, _save_motion))
    cure = "Give the first frame's pose or keypoints as `start=`." if can_track else "This model has only a FlowNet."
    require(bodies or save in (_save_flo, _save_video), f"`output={path}` holds a body. {cure}")
    require(not bodies or save is not _save_flo, f"`output={path}` holds only flow, so leave out `start=`.")
    return save


def _save_motion(track: EventTrack, path: PathLike) -> None:
    track.to_motion().save(path)
    _log.info("Wrote %d poses to %s.", len(track.edges), path)


def _save_npz(track: EventTrack, path: PathLike) -> None:
    motion = track.body_motion()
    formats.write_body_motion(path, motion, t_us=np.array(track.edges), focal=track.camera.focal)
    _log.info("Wrote %d poses to %s.", len(motion.pose), path)


def _save_obj(track: EventTrack, path: PathLike) -> None:
    """A rotation by 180 degrees about x gives the y-up axes that OBJ files are read in."""
    assert track.body
    assert track.start
    files = _numbered(path, len(track.edges))
    faces = np.asarray(track.body.faces)
    formats.write_obj(files[0], track.vertices(track.start) * (1, -1, -1), faces)
    for file, step in zip(files[1:], track.steps, strict=True):
        formats.write_obj(file, track.vertices(step) * (1, -1, -1), faces)
    _log.info("Wrote %s to %s.", files[0], files[-1].name)


def _save_flo(track: EventTrack, path: PathLike) -> None:
    """Middlebury's format."""
    files = _numbered(path, len(track.edges) - 1)
    header = b"PIEH" + np.array(track.camera.size, "<i4").tobytes()
    for file, step in zip(files, track.steps, strict=True):
        write_bytes(file, header + np.asarray(step.flow, "<f4").tobytes())
    _log.info("Wrote %s to %s.", files[0], files[-1].name)


def _save_video(track: EventTrack, path: PathLike) -> None:
    factor = -(-_MIN_SHOWN_PIXELS // max(track.camera.size))

    def picture(step: EventStep) -> UInt8[np.ndarray, "H W 3"]:
        image = viz.event_image(step.events)
        if track.body is None:
            image = np.hstack([image, viz.flow_image(np.asarray(step.flow), _LONGEST_SHOWN_FLOW * max(image.shape))])
            return image.repeat(factor, axis=0).repeat(factor, axis=1)
        image = image.repeat(factor, axis=0).repeat(factor, axis=1)
        faces = np.asarray(track.body.faces)
        return viz.with_meshes(image, track.vertices(step)[None], faces, track.camera.scaled(factor))

    write_video(path, map(picture, track.steps), len(track.edges) - 1, track.fps)
    _log.info("Wrote %s.", path)


def _numbered(path: PathLike, count: int) -> list[epath.Path]:
    """NAME_00000.EXT and on. Files of a longer series would pass for part of this one, so they are refused."""
    base = epath.Path(path)
    *files, beyond = (base.with_name(f"{base.stem}_{number:05d}{base.suffix}") for number in range(count + 1))
    require(not beyond.exists(), f"{beyond} is of a longer series. Remove that series, or choose another `output=`.")
    return files
