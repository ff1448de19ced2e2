"""Takes: the files of cameras that filmed at the same time, read as synchronised poses."""

import dataclasses
import functools
import logging
import os
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from hpejax import formats, skeletons
from hpejax.errors import reading, require
from hpejax.formats.keypoints.naming import require_skeleton_used
from hpejax.formats.keypoints.poses_file import in_pixels
from hpejax.formats.sizes import Sizes, parse_sizes, size_of_each
from hpejax.formats.timing import DEFAULT_FPS, MAX_FPS, frame_range, steady_frames
from hpejax.multiview import association, epipolar
from hpejax.runtime.files import PathLike, natural_key, one_or_many
from hpejax.skeletons import Skeleton
from hpejax.structures import CameraRig, Detections, Poses
from hpejax.tracking import Person, find_people

_log = logging.getLogger(__name__)

File = TypeVar("File", bound=Poses | Detections)

_CANDIDATES = 3  # The most prominent people of each camera.
_SPORTS2D_PERSON = re.compile(r"_px_person\d+\.trc$")  # Sports2D writes a file for each person.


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


class CameraTake(NamedTuple):
    """A take's poses, at the frame rate and under the frame numbers of its first camera.

    Attributes:
        cameras: their names, image sizes and time offsets. They are not calibrated.
        first_frame, last_frame: of the first camera's whole recording, of which the poses may be a part.
    """

    poses: Poses
    cameras: CameraRig
    first_frame: int
    last_frame: int

    @property
    def name(self) -> str:
        return self.cameras.names[0]


def open_take(
    inputs: PathLike | Sequence[PathLike] | Poses,
    *,
    skeleton: str | None = None,
    image_size: Sizes | None = None,
    fps: Sequence[float] = (),
    sync: bool | None = None,
) -> CameraTake:
    """One take as a user gives it, with every option either acting or refused. See `ReadOptions`.

    Args:
        inputs: a file or folder for each camera, a folder of those, a file that holds all the views, or poses.
    """
    options = ReadOptions(skeleton, image_size, fps, sync is not False)
    if isinstance(inputs, Poses):
        take = _of_one_file("the poses", _at_rates([in_pixels(inputs, image_size)], fps)[0], options)
    else:
        take = _read(one_or_many(inputs), options)
    require_skeleton_used(skeleton, [take.poses.skeleton], take.name)
    require(
        not sync or len(set(take.cameras.names)) == take.poses.views,
        f"{take.name}: the views of one file are synchronised already. Leave out `sync=`, or give a file for each.",
    )
    return take


def read_take(paths: Sequence[PathLike], options: ReadOptions) -> Poses:
    """The poses of one take among many, for which `options.skeleton` may not be meant."""
    return _read(paths, options).poses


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


def _read(paths: Sequence[PathLike], options: ReadOptions) -> CameraTake:
    require(paths, "Give at least one input.")
    if len(paths) == 1 and not formats.is_one_camera(paths[0]):
        paths = sorted(formats.entries(paths[0]), key=lambda path: natural_key(path.name)) or paths
    names = [os.fspath(path) for path in paths]
    videos = {_SPORTS2D_PERSON.sub("", name) for name in set(names)}
    require(len(videos) == len(set(names)), f"{', '.join(names)}: some are people of one video, not cameras. Give one.")
    require(len(set(names)) == len(names), f"{max(names, key=names.count)} is given twice. Give each camera once.")
    # One file may hold several views, and then takes a size for each.
    sizes: Sequence[Sizes | None] = size_of_each(options.image_size, len(names)) if names[1:] else [options.image_size]
    files = [
        formats.read_keypoints(name, skeleton=options.skeleton, image_size=size)
        for name, size in zip(names, sizes, strict=True)
    ]
    files = _at_rates(files, options.fps)
    if len(files) == 1:
        return _of_one_file(names[0], files[0], options)

    skeleton = functools.reduce(Skeleton.joined, (file.skeleton for file in files))
    fps = next(filter(None, (file.fps for file in files)), None)
    views = [_view(name, _one_camera(name, file), skeleton, fps) for name, file in zip(names, files, strict=True)]
    matches = association.associate(views, sync=options.sync)
    rows, keypoints = association.synchronized(matches)
    require(len(rows), f"{', '.join(names)}: no moment is in all of these recordings.")
    first = views[0]
    for view, match in zip(views, matches, strict=True):
        if shift := first.start - view.start - match.lag:
            _log.info("%s: shifted by %+.1f frames to match %s.", view.name, shift, first.name)
    is_static = all(epipolar.looks_static(keypoints[:, 0], keypoints[:, view]) for view in range(1, len(views)))
    rig = np.zeros(len(rows), int) if is_static else None
    poses = Poses(keypoints, skeleton, frame=rows + first.start, rig=rig, fps=fps)
    offsets = (0 - np.array([match.lag for match in matches])) / (fps or DEFAULT_FPS)
    cameras = dataclasses.replace(_cameras(names, options), time_offset=offsets)
    return CameraTake(poses, cameras, first.start, first.start + len(first.people[0].keypoints) - 1)


def _of_one_file(name: str, file: Poses | Detections, options: ReadOptions) -> CameraTake:
    if isinstance(file, Detections):
        keypoints = _people(name, file)[0].keypoints
        clip = file.frames if file.layout == "stills" else None
        file = Poses(keypoints[:, None], file.skeleton, clip=clip, frame=file.frames, fps=file.fps, time=file.time)
    frames = file.frame_numbers()
    return CameraTake(file, _cameras([name] * file.views, options), int(frames.min()), int(frames.max()))


def _cameras(names: Sequence[str], options: ReadOptions) -> CameraRig:
    sizes = np.array([size or (np.nan, np.nan) for size in size_of_each(options.image_size, len(names))], float)
    return dataclasses.replace(CameraRig.uncalibrated(len(names)), names=tuple(names), size=sizes)


def _at_rates(files: Sequence[File], fps: Sequence[float]) -> list[File]:
    """The files at the frame rates that the user states, which take the place of their own rates and times."""
    require(
        len(fps) in (0, 1, len(files)) and all(1 / MAX_FPS < rate < MAX_FPS for rate in fps),
        f"`fps=` takes one positive frame rate, or one for each of the {len(files)} inputs.",
    )
    if not fps:
        return list(files)
    rates = np.resize(fps, len(files)).tolist()
    return [dataclasses.replace(file, fps=rate, time=None) for file, rate in zip(files, rates, strict=True)]


def _one_camera(name: str, file: Poses | Detections) -> Detections:
    if isinstance(file, Poses):
        require(
            file.views == 1 and len(file.groups("clip")) == 1,
            f"{name}: it holds several views or clips, so it must be the only input.",
        )
        frame = file.frame_numbers()
        rows = np.argsort(frame, kind="stable")
        layout = "track" if len(file.groups("person")) == 1 else "video"
        with reading(name, "one camera's keypoints"):
            frames = frame_range(frame)
        time = None if file.time is None else np.interp(frames, frame[rows], file.time[rows])
        file = Detections(file.keypoints[rows, 0], file.skeleton, frames, frame[rows], layout, file.fps, time)
    require(file.layout != "stills", f"{name}: it holds unrelated images, so it must be the only input.")
    return file


def _people(name: str, detections: Detections) -> list[Person]:
    people = [person for person in find_people(detections) if person.prominence]
    require(people, f"{name}: nobody was detected in it.")
    return people


def _view(name: str, detections: Detections, skeleton: Skeleton, fps: float | None) -> association.View:
    """At the take's frame rate, which is also that of a camera that has none."""
    time = detections.frames / (detections.fps or fps or 1) if detections.time is None else detections.time
    with reading(name, "one camera's keypoints"):
        frames, rows = steady_frames(time, fps or 1)
    people = []
    for keypoints, prominence in _people(name, detections)[:_CANDIDATES]:
        mapped = skeletons.map_keypoints(keypoints, detections.skeleton, skeleton)
        people.append(Person(association.resample(mapped, rows), prominence))
    return association.View(name, people, int(frames[0]) if len(frames) else 0)
