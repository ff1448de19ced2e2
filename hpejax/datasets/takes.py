"""From the files of a take's cameras to one person's synchronised poses."""

import dataclasses
import functools
import logging
import os
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from hpejax import formats, skeletons
from hpejax.errors import UserError, reading, require
from hpejax.formats.sizes import Sizes, parse_sizes, size_of_each
from hpejax.formats.timing import MAX_FPS, frame_range, steady_frames
from hpejax.multiview import epipolar
from hpejax.runtime.files import PathLike
from hpejax.skeletons import Skeleton
from hpejax.structures import Detections, Poses
from hpejax.tracking.people import Person, find_people, in_view

_log = logging.getLogger(__name__)

File = TypeVar("File", bound=Poses | Detections)

_CANDIDATES = 3  # The most prominent people of each camera.
_CURE_MISMATCH = "Check the take, `skeleton=` and `fps=`. Leave it out, or give `sync=False` to use it as it is."


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """How to read a take.

    Attributes:
        skeleton: as for `formats.read_keypoints`.
        image_size: one width and height for all cameras, or one for each.
        fps: likewise. By default the files' own rates or times, if they have any.
        sync: estimate and remove each camera's lag. Otherwise equal frame numbers are simultaneous.
    """

    skeleton: str | None = None
    image_size: Sizes | None = None
    fps: Sequence[float] = ()
    sync: bool = True


class _Camera(NamedTuple):
    name: str
    people: list[Person]  # At the take's frame rate.
    start: int  # The number of their first frame.


def read_take(paths: Sequence[PathLike], options: ReadOptions) -> Poses:
    """Reads one file or folder for each camera, a folder of those, or a file that holds all the views.

    The result has the frame rate and the frame numbers of the first camera.
    """
    require(paths, "Give at least one input.")
    if len(paths) == 1 and not formats.is_one_camera(paths[0]):
        paths = formats.entries(paths[0]) or paths
    names = [os.fspath(path) for path in paths]
    require(len(set(names)) == len(names), f"{max(names, key=names.count)} is given twice. Give each camera once.")
    # One file may hold several views, and then takes a size for each.
    sizes: Sequence[Sizes | None] = size_of_each(options.image_size, len(names)) if names[1:] else [options.image_size]
    files = [
        formats.read_keypoints(name, skeleton=options.skeleton, image_size=size)
        for name, size in zip(names, sizes, strict=True)
    ]
    files = at_rates(files, options.fps)
    if len(files) == 1:
        (file,) = files
        if isinstance(file, Poses):
            return file
        keypoints = _people(names[0], file)[0].keypoints
        clip = file.frames if file.layout == "stills" else None
        return Poses(keypoints[:, None], file.skeleton, clip=clip, frame=file.frames, fps=file.fps, time=file.time)

    skeleton = functools.reduce(Skeleton.joined, (file.skeleton for file in files))
    fps = next(filter(None, (file.fps for file in files)), None)
    cameras = [_camera(name, _one_camera(name, file), skeleton, fps) for name, file in zip(names, files, strict=True)]
    return _overlap(cameras, _associate(cameras, options.sync), skeleton, fps)


def at_rates(files: Sequence[File], fps: Sequence[float]) -> list[File]:
    """The files at the frame rates that the user states, which take the place of their own rates and times."""
    require(
        len(fps) in (0, 1, len(files)) and all(1 / MAX_FPS < rate < MAX_FPS for rate in fps),
        f"`fps=` takes one positive frame rate, or one for each of the {len(files)} inputs.",
    )
    if not fps:
        return list(files)
    rates = np.resize(fps, len(files)).tolist()
    return [dataclasses.replace(file, fps=rate, time=None) for file, rate in zip(files, rates, strict=True)]


def read_takes(path: PathLike, options: ReadOptions) -> Poses:
    """Reads a folder of takes as one set of poses, with a clip for each; or a single take."""
    takes = [] if formats.is_one_camera(path) else formats.entries(path)
    if all(map(formats.is_one_camera, takes)) and not (takes and _has_views(takes[0], options)):
        return read_take([path], options)
    poses = [read_take([take], options) for take in takes]
    for take, part in zip(takes, poses, strict=True):
        require(part.views > 1, f"{take}: a take needs two cameras or more, each a file or a folder in it.")
    return Poses.concatenate(poses)


def _has_views(path: PathLike, options: ReadOptions) -> bool:
    """Whether a file is a whole take by itself."""
    if not os.fspath(path).lower().endswith((".npz", ".npy")):
        return False
    any_size = parse_sizes(options.image_size)[:1]
    file = formats.read_keypoints(path, skeleton=options.skeleton, image_size=any_size)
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
        with reading(name, "one camera's keypoints"):
            frames = frame_range(frame)
        time = None if file.time is None else np.interp(frames, frame, file.time[rows])
        file = Detections(file.keypoints[rows, 0], file.skeleton, frames, frame, layout, file.fps, time)
    require(file.layout != "stills", f"{name}: it holds unrelated images, so it must be the only input.")
    return file


def _people(name: str, detections: Detections) -> list[Person]:
    people = [person for person in find_people(detections) if person.prominence]
    require(people, f"{name}: nobody was detected in it.")
    return people


def _camera(name: str, detections: Detections, skeleton: Skeleton, fps: float | None) -> _Camera:
    """At the take's frame rate, which is also that of a camera that has none."""
    time = detections.frames / (detections.fps or fps or 1) if detections.time is None else detections.time
    with reading(name, "one camera's keypoints"):
        frames, rows = steady_frames(time, fps or 1)
    people = []
    for keypoints, prominence in _people(name, detections)[:_CANDIDATES]:
        mapped = skeletons.map_keypoints(keypoints, detections.skeleton, skeleton)
        people.append(Person(resample(mapped, rows), prominence))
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
            seen >= epipolar.MIN_FRAMES,
            f"{camera.name}: the person is in only {seen} frames, and {epipolar.MIN_FRAMES} are needed to "
            "synchronise it. Leave it out, or give `sync=False` if the cameras are synchronised already.",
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
