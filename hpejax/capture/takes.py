"""From the files of a take's cameras to one person's synchronised poses."""

import dataclasses
import functools
import logging
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpejax import formats, skeletons
from hpejax.capture import epipolar
from hpejax.capture.people import Person, find_people, in_view
from hpejax.errors import UserError, require
from hpejax.formats import Detections, Poses
from hpejax.formats.files import PathLike
from hpejax.skeletons import Skeleton

_log = logging.getLogger(__name__)

_CANDIDATES = 3  # The most prominent people of each camera.
_CURE_MISMATCH = "Check the take, --skeleton and --fps. Leave it out, or give --nosync to use it as it is."


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a take.

    Attributes:
        skeleton, image_size: as for `formats.read_keypoints`.
        fps: one frame rate for all cameras or one for each. By default that of the files, if they have one.
        sync: estimate and remove each camera's lag. Otherwise equal frame numbers are simultaneous.
    """

    skeleton: str | None = None
    image_size: str | None = None
    fps: Sequence[float] = ()
    sync: bool = True


class _Camera(NamedTuple):
    name: str
    people: list[Person]  # At the take's frame rate.
    start: int  # The number of their first frame.


def read_take(paths: Sequence[PathLike], reading: Reading) -> Poses:
    """Reads one file or folder for each camera, a folder of those, or a file that holds all the views.

    The result has the frame rate and the frame numbers of the first camera.
    """
    require(paths, "Give at least one input.")
    if len(paths) == 1 and not formats.is_one_camera(paths[0]):
        paths = formats.entries(paths[0]) or paths
    names = [os.fspath(path) for path in paths]
    require(len(set(names)) == len(names), f"{max(names, key=names.count)} is given twice. Give each camera once.")
    require(
        len(reading.fps) in (0, 1, len(names)) and all(0 < rate < 1e5 for rate in reading.fps),
        f"--fps takes one positive frame rate, or one for each of the {len(names)} cameras.",
    )
    files = [formats.read_keypoints(name, skeleton=reading.skeleton, image_size=reading.image_size) for name in names]
    rates = np.resize(reading.fps, len(files)).tolist() if reading.fps else [file.fps for file in files]
    fps = next(filter(None, rates), None)
    if len(files) == 1:
        if isinstance(files[0], Poses):
            return dataclasses.replace(files[0], fps=fps)
        keypoints = _people(names[0], files[0])[0].keypoints
        clip = files[0].frames if files[0].layout == "stills" else None
        return Poses(keypoints[:, None], files[0].skeleton, clip=clip, frame=files[0].frames, fps=fps)

    skeleton = functools.reduce(Skeleton.joined, (file.skeleton for file in files))
    cameras = [
        _camera(name, _one_camera(name, file), skeleton, rate / fps if rate and fps else 1.0)
        for name, file, rate in zip(names, files, rates, strict=True)
    ]
    return _overlap(cameras, _associate(cameras, reading.sync), skeleton, fps)


def read_takes(path: PathLike, reading: Reading) -> Poses:
    """Reads a folder of takes as one set of poses, with a clip for each; or a single take."""
    takes = [] if formats.is_one_camera(path) else formats.entries(path)
    if all(map(formats.is_one_camera, takes)) and not (takes and _has_views(takes[0], reading)):
        return read_take([path], reading)
    poses = [read_take([take], reading) for take in takes]
    for take, part in zip(takes, poses, strict=True):
        require(part.views > 1, f"{take}: a take needs two cameras or more, each a file or a folder in it.")
    return Poses.concatenate(poses)


def _has_views(path: PathLike, reading: Reading) -> bool:
    """Whether a file is a whole take by itself."""
    if not os.fspath(path).lower().endswith((".npz", ".npy")):
        return False
    file = formats.read_keypoints(path, skeleton=reading.skeleton, image_size=reading.image_size)
    return isinstance(file, Poses) and file.views > 1


def _one_camera(name: str, file: Poses | Detections) -> Detections:
    if isinstance(file, Poses):
        require(
            file.views == 1 and len(file.groups("clip")) == 1,
            f"{name}: it holds several views or clips, so it must be the only input.",
        )
        rows = file.groups()[0]
        frame = np.arange(len(file)) if file.frame is None else file.frame[rows].astype(int)
        layout = "track" if len(file.groups("person")) == 1 else "video"
        file = Detections(file.keypoints[rows, 0], file.skeleton, np.arange(frame[0], frame[-1] + 1), frame, layout)
    require(file.layout != "stills", f"{name}: it holds unrelated images, so it must be the only input.")
    return file


def _people(name: str, detections: Detections) -> list[Person]:
    people = [person for person in find_people(detections) if person.prominence]
    require(people, f"{name}: nobody was detected in it.")
    return people


def _camera(name: str, detections: Detections, skeleton: Skeleton, speed: float) -> _Camera:
    """`speed` is how many of this camera's frames pass in one frame of the take."""
    first, last = detections.frames[[0, -1]]
    frames = np.arange(np.ceil(first / speed - 1e-6), last / speed + 1e-6)
    people = []
    for keypoints, prominence in _people(name, detections)[:_CANDIDATES]:
        mapped = skeletons.map_keypoints(keypoints, detections.skeleton, skeleton)
        people.append(Person(resample(mapped, frames * speed - first), prominence))
    return _Camera(name, people, int(frames[0]) if len(frames) else 0)


def resample(track: Float[np.ndarray, "T J 3"], times: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N J 3"]:
    """The track at fractional frames. A joint is missing wherever a frame that it would be made from lacks it."""
    times = np.clip(np.round(times, 4), 0, len(track) - 1)
    before, after = track[np.floor(times).astype(int)], track[np.ceil(times).astype(int)]
    blended = before + (after - before) * (times % 1).astype(np.float32)[:, None, None]
    return np.where((before[..., 2:] > 0) & (after[..., 2:] > 0), blended, 0)


def _associate(cameras: Sequence[_Camera], sync: bool) -> list[tuple[Person, float]]:
    """The person whom all the cameras see, in each of them, with the lag of its track behind the first's."""
    for camera in cameras if sync else ():
        seen = np.count_nonzero(in_view(camera.people[0].keypoints))
        require(
            seen >= epipolar.FEWEST_FRAMES,
            f"{camera.name}: the person is in only {seen} frames, and {epipolar.FEWEST_FRAMES} are needed to "
            "synchronise it. Leave it out, or give --nosync if the cameras are synchronised already.",
        )

    def match(anchor: Person, camera: _Camera) -> tuple[Person, float] | None:
        given_lag = 0 if sync else cameras[0].start - camera.start
        found = []
        for person in camera.people:
            if sync:
                fit = epipolar.agreement(anchor.keypoints, person.keypoints)
            else:
                fit = epipolar.agreement(
                    anchor.keypoints[max(-given_lag, 0) :], person.keypoints[max(given_lag, 0) :], search=False
                )
            if fit is None and not sync:
                return person, given_lag  # Too short to judge, and the user vouches for it.
            if fit and fit.same_person:
                found.append((fit.error * fit.contrast, person, fit.lag + given_lag))
        if not found and not sync:
            _log.warning("%s may not see the same person at the same time as %s.", camera.name, cameras[0].name)
            return camera.people[0], given_lag
        return min(found, key=lambda option: option[0])[1:] if found else None

    anchors = cameras[0].people if sync else cameras[0].people[:1]
    options = [[(anchor, 0.0), *(match(anchor, camera) for camera in cameras[1:])] for anchor in anchors]
    # The person whom the most cameras see; of several, the one who is most prominent on the whole.
    best = max(
        options,
        key=lambda option: sum(
            len(cameras) + found[0].prominence / camera.people[0].prominence
            for found, camera in zip(option, cameras, strict=True)
            if found
        ),
    )
    strangers = [camera.name for found, camera in zip(best, cameras, strict=True) if not found]
    if len(strangers) == len(cameras) - 1 > 1 and match(cameras[1].people[0], cameras[2]):
        raise UserError(f"{cameras[0].name}: it does not see the same person as the other cameras. {_CURE_MISMATCH}")
    require(
        not strangers, f"{', '.join(strangers)}: it does not see the same person as {cameras[0].name}. {_CURE_MISMATCH}"
    )
    return list(filter(None, best))


def _overlap(
    cameras: Sequence[_Camera], matches: Sequence[tuple[Person, float]], skeleton: Skeleton, fps: float | None
) -> Poses:
    """The frames that every camera recorded."""
    first = max(np.ceil(-lag) for _, lag in matches)
    frames = np.arange(first, min(len(person.keypoints) - 1 - lag for person, lag in matches) + 1e-6)
    require(len(frames), f"{', '.join(camera.name for camera in cameras)}: no moment is in all of these recordings.")
    for camera, (_, lag) in zip(cameras, matches, strict=True):
        if offset := camera.start + lag - cameras[0].start:
            _log.info("%s: shifted by %+.1f frames to match %s.", camera.name, -offset, cameras[0].name)
    views = [resample(person.keypoints, frames + lag) for person, lag in matches]
    rig = np.zeros(len(frames), int) if all(epipolar.looks_static(views[0], view) for view in views[1:]) else None
    return Poses(np.stack(views, axis=1), skeleton, frame=frames.astype(int) + cameras[0].start, rig=rig, fps=fps)
