"""Takes: the files of cameras that filmed at the same time, read as synchronised poses."""

import dataclasses
import functools
import logging
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Int

from hpejax import formats, multiview, skeletons
from hpejax.datasets.rows import fingerprint
from hpejax.detection import Detector
from hpejax.errors import UserError, reading, require
from hpejax.formats.calibration import read_calibration
from hpejax.formats.keypoints.naming import require_skeleton_used
from hpejax.formats.keypoints.poses_file import in_pixels
from hpejax.formats.media.sound import read_loudness, video_beside
from hpejax.formats.media.video import Video, is_video
from hpejax.formats.sizes import Size, Sizes, parse_sizes, size_of_each
from hpejax.formats.timing import DEFAULT_FPS, MAX_FPS, frame_range, steady_frames
from hpejax.multiview import SingleViewLifter, Survey, epipolar, pairwise
from hpejax.multiview.sound import LOUDNESS_RATE
from hpejax.runtime.files import PathLike, natural_key, one_or_many
from hpejax.skeletons import Skeleton
from hpejax.structures import CameraRig, Detections, Poses
from hpejax.tracking import Person, find_people
from hpejax.tracking.people import by_prominence, in_view
from hpejax.tracking.tracks import resample

_log = logging.getLogger(__name__)

File = TypeVar("File", bound=Poses | Detections)

_CURE_MISMATCH = "Check that it is of these cameras and in their order, and check `fps=` and `image_size=`."
_CANDIDATES = 3  # The most prominent people of each camera.
_MIN_PROMINENCE = 0.03  # Of the main person's. With one camera, nothing else tells a detector's stray from a person.
_SPORTS2D_PERSON = re.compile(r"_px_person\d+\.trc$")  # Sports2D writes a file for each person.


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """How to read a take.

    Attributes:
        skeleton: as for `formats.read_keypoints`.
        image_size: one width and height for all cameras, or one for each.
        fps: likewise. By default the files' own rates or times, if they have any.
        sync: estimate and remove each camera's lag. Otherwise equal frame numbers are simultaneous.
        calibration: a TOML file with the cameras' intrinsics, and perhaps their extrinsics.
        lifter: gives the network whose poses match the cameras. Without it, or for a skeleton that it does not know,
            they are matched on one individual; unless their extrinsics are given.
        detector: for the cameras that are videos.
        everybody: of a single camera's detections, keep all the people and not just the main one.
    """

    skeleton: str | None = None
    image_size: Sizes | None = None
    fps: Sequence[float] = ()
    sync: bool = True
    calibration: PathLike | None = None
    lifter: Callable[[], SingleViewLifter] | None = None
    detector: Detector = dataclasses.field(default_factory=Detector)
    everybody: bool = False


class CameraTake(NamedTuple):
    """A take's poses, at the frame rate and under the frame numbers of its first camera that is used.

    Attributes:
        cameras: their names and time offsets, and whatever is given of their sizes and calibration.
        frames, time: every frame that the take covers, and its seconds. The poses may be a part.
        start: the time of the first camera's first frame.
        last: the number of the first camera's last frame.
        survey: the cameras that agree with each other, if they had to be matched.
        warnings: about cameras that were repaired, left out or are in doubt.
        digest: of the detections, if they were matched. The poses' last digits then depend on the device.
    """

    poses: Poses
    cameras: CameraRig
    frames: Int[np.ndarray, " T"]
    time: Float[np.ndarray, " T"]
    start: float
    last: int
    survey: Survey | None = None
    warnings: tuple[str, ...] = ()
    digest: str = ""

    @property
    def name(self) -> str:
        return self.cameras.names[0]

    def logged(self) -> "CameraTake":
        """Itself, once its warnings are in the log."""
        for warning in self.warnings:
            _log.warning("%s", warning)
        return self

    def for_training(self) -> Poses:
        """Hand-held cameras share a world, but their rotations are not those of a rig."""
        if self.survey is None or not self.survey.prior.sways.any():
            return self.poses
        return dataclasses.replace(self.poses, rig=np.full(len(self.poses), -1))

    def of_main_person(self) -> "CameraTake":
        """With a row for each frame of the first camera, if the cameras were matched."""
        if self.survey is None:
            return self
        poses = self.poses.select(by_prominence(self.poses)[0])
        is_kept = (self.time >= self.start) & (self.frames <= self.last)
        frames, time = self.frames[is_kept], self.time[is_kept]
        keypoints = np.zeros((len(self.frames), *poses.keypoints.shape[1:]), np.float32)
        keypoints[poses.frame_numbers() - self.frames[0]] = poses.keypoints
        labels = {"frame": frames, "rig": np.zeros(len(frames), int), "time": None if poses.time is None else time}
        return self._replace(
            poses=Poses(keypoints[is_kept], poses.skeleton, fps=poses.fps, **labels), frames=frames, time=time
        )


def open_take(
    inputs: PathLike | Sequence[PathLike] | Poses,
    *,
    skeleton: str | None = None,
    image_size: Sizes | None = None,
    fps: Sequence[float] = (),
    sync: bool | None = None,
    calibration: PathLike | None = None,
    lifter: SingleViewLifter | None = None,
    detector: Detector | None = None,
    everybody: bool = False,
) -> CameraTake:
    """One take as a user gives it, with every option either acting or refused. See `ReadOptions`.

    Args:
        inputs: a video, keypoint file or folder for each camera; a folder of those; a file that holds all the
            views; or poses.
    """
    detector = detector or Detector()
    options = ReadOptions(
        skeleton,
        image_size,
        fps,
        sync is not False,
        calibration,
        (lambda: lifter) if lifter else None,
        detector,
        everybody,
    )
    if isinstance(inputs, Poses):
        take = _of_one_file("the poses", _at_rates([in_pixels(inputs, image_size)], fps)[0], options)
    else:
        take = _read(one_or_many(inputs), options)
    detector.require_used(take.name)
    require_skeleton_used(skeleton, [take.poses.skeleton], take.name)
    require(
        not sync or len(set(take.cameras.names)) == take.poses.views,
        f"{take.name}: the views of one file are synchronised already. Leave out `sync=`, or give a file for each.",
    )
    return take


class Takes(NamedTuple):
    """`digest` stands for the poses in a run's fingerprint, if any take has one."""

    poses: Poses
    digest: str = ""


def read_takes(path: PathLike, options: ReadOptions) -> Takes:
    """Reads a folder of takes as one set of poses, with a clip for each person in each; or a single take."""
    paths = [] if formats.is_one_camera(path) else formats.entries(path)
    if all(formats.is_one_camera(path) or _video_in(path) for path in paths) and not (
        paths and _has_views(paths[0], options)
    ):
        take = _read([path], options).logged()
        return Takes(take.for_training(), take.digest)
    takes = [_read([folder], options).logged() for folder in paths]
    for folder, take in zip(paths, takes, strict=True):
        require(take.poses.views > 1, f"{folder}: a take needs two cameras or more, each a file or a folder in it.")
    digests = [take.digest or fingerprint(take.poses.keypoints) for take in takes]
    poses = Poses.concatenate([take.for_training() for take in takes])
    return Takes(poses, "".join(digests) if any(take.digest for take in takes) else "")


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
    names = [os.fspath(_video_in(path) or path) for path in paths]
    videos = {_SPORTS2D_PERSON.sub("", name) for name in set(names)}
    require(len(videos) == len(set(names)), f"{', '.join(names)}: some are people of one video, not cameras. Give one.")
    require(len(set(names)) == len(names), f"{max(names, key=names.count)} is given twice. Give each camera once.")
    if any(map(is_video, names)):
        # All that can be refused is, before the long work of detecting.
        _cameras(names, options)
        _require_rates(options.fps, len(names))
    # One file may hold several views, and then takes a size for each.
    sizes: Sequence[Sizes | None] = size_of_each(options.image_size, len(names)) if names[1:] else [options.image_size]
    read = {
        name: formats.read_keypoints(name, skeleton=options.skeleton, image_size=size)
        for name, size in zip(names, sizes, strict=True)
        if not is_video(name)
    }
    files = [read[name] if name in read else options.detector.poses(name) for name in names]
    files = _at_rates(files, options.fps)
    if len(files) == 1:
        return _of_one_file(names[0], files[0], options)

    skeleton = functools.reduce(Skeleton.joined, (file.skeleton for file in files))
    cameras = _cameras(names, options)
    views = [_one_camera(name, file, skeleton) for name, file in zip(names, files, strict=True)]
    fps = next(filter(None, (view.fps for view in views)), None)
    lifter = options.lifter() if options.lifter else None
    if not (lifter and lifter.knows(skeleton)):
        lifter = SingleViewLifter.blank(skeleton) if cameras.is_calibrated.all() else None
    take = lifter and _matched(views, cameras, fps, lifter, options.sync)
    if not take:
        require(
            options.calibration is None,
            f"{', '.join(names)}: no two of these agree under `calibration={options.calibration}`. {_CURE_MISMATCH}",
        )
        take = _paired(views, cameras, fps, options.sync, may_be_static=not lifter)
    return take._replace(digest=fingerprint([view.keypoints for view in views]) if take.survey else "")


def _video_in(folder: PathLike) -> PathLike | None:
    """The video of a camera's folder that holds just that."""
    found = [] if formats.is_one_camera(folder) else formats.entries(folder)
    return found[0] if len(found) == 1 and is_video(found[0]) else None


def _image_sizes(names: Sequence[str], given: Sizes | None) -> list[Size | None]:
    sizes = list(size_of_each(given, len(names)))
    for view, name in enumerate(names):
        if is_video(name):
            width, height = Video(name).size
            require(
                sizes[view] in (None, (width, height)),
                f"{name} is {width}x{height}, unlike its `image_size=`. Leave that out, or give one for each camera.",
            )
            sizes[view] = width, height
    return sizes


def _matched(
    views: Sequence[Detections], cameras: CameraRig, fps: float | None, lifter: SingleViewLifter, sync: bool
) -> CameraTake | None:
    """A camera without a frame rate has the take's."""
    footage = [
        multiview.Footage(
            dataclasses.replace(view, fps=view.fps or fps or DEFAULT_FPS), _loudness(name) if sync else None
        )
        for name, view in zip(cameras.names, views, strict=True)
    ]
    matched = multiview.match_cameras(footage, cameras, lifter, sync=sync)
    if matched is None:
        return None
    survey = matched.survey
    first = footage[survey.views[0]]
    offsets = np.full(len(views), np.nan)
    offsets[survey.views] = survey.rig.time_offset
    poses = dataclasses.replace(matched.poses, fps=fps and first.detections.fps)
    ends = first.time[0], int(first.detections.frames[-1])
    return CameraTake(
        poses,
        dataclasses.replace(cameras, time_offset=offsets),
        matched.frames,
        matched.time,
        *ends,
        survey,
        matched.warnings,
    )


def _loudness(name: str) -> np.ndarray | None:
    video = name if is_video(name) else video_beside(name)
    try:
        return read_loudness(video, LOUDNESS_RATE) if video else None
    except UserError as error:  # The video was not asked for, so it must not stop the take.
        _log.info("The sound is not used. %s", error)
        return None


def _paired(
    views: Sequence[Detections], cameras: CameraRig, fps: float | None, sync: bool, *, may_be_static: bool
) -> CameraTake:
    """One individual, in the frames that all the cameras recorded."""
    candidates = [_candidates(name, view, fps) for name, view in zip(cameras.names, views, strict=True)]
    matches, warnings = pairwise.match_pairs(candidates, sync=sync, must_travel=not may_be_static)
    rows, keypoints = pairwise.synchronized(matches)
    require(len(rows), f"{', '.join(cameras.names)}: no moment is in all of these recordings.")
    first = candidates[0]
    is_static = may_be_static and all(
        epipolar.looks_static(keypoints[:, 0], other) for other in keypoints.swapaxes(0, 1)[1:]
    )
    rig = np.zeros(len(rows), int) if is_static else None if may_be_static else np.full(len(rows), -1)
    poses = Poses(keypoints, views[0].skeleton, frame=rows + first.start, rig=rig, fps=fps)
    rate = fps or DEFAULT_FPS
    cameras = dataclasses.replace(cameras, time_offset=(0 - np.array([match.lag for match in matches])) / rate)
    frames = first.start + np.arange(len(first.people[0].keypoints))
    return CameraTake(poses, cameras, frames, frames / rate, frames[0] / rate, frames[-1], warnings=warnings)


def _of_one_file(name: str, file: Poses | Detections, options: ReadOptions) -> CameraTake:
    if isinstance(file, Poses) and is_video(name) and not options.everybody:
        file = _first_person(file)
    if isinstance(file, Detections) and options.everybody and file.layout == "video":
        file = _everybody(name, file)
    if isinstance(file, Detections):
        keypoints = _people(name, file)[0].keypoints
        clip = file.frames if file.layout == "stills" else None
        file = Poses(keypoints[:, None], file.skeleton, clip=clip, frame=file.frames, fps=file.fps, time=file.time)
    frames, rows = np.unique(file.frame_numbers(), return_index=True)
    time = frames / (file.fps or DEFAULT_FPS) if file.time is None else file.time[rows]
    return CameraTake(file, _cameras([name] * file.views, options), frames, time, time[0], frames[-1])


def _first_person(poses: Poses) -> Poses:
    """Of the detector's poses, which have a row for every frame and list person 0 first."""
    first = poses.select(np.unique(poses.frame_numbers(), return_index=True)[1])
    first.keypoints[np.flatnonzero(np.asarray(first.person))] = 0
    return dataclasses.replace(first, person=None)


def _everybody(name: str, detections: Detections) -> Poses:
    """The main person has a row in every frame, and the others in those that show them."""
    main, *others = _people(name, detections)
    tracks = np.stack(
        [main.keypoints, *(x.keypoints for x in others if x.prominence > _MIN_PROMINENCE * main.prominence)]
    )
    person, rows = np.nonzero(in_view(tracks) | (np.arange(len(tracks)) == 0)[:, None])
    time = None if detections.time is None else detections.time[rows]
    labels = {"frame": detections.frames[rows], "person": person, "time": time}
    return Poses(tracks[person, rows][:, None], detections.skeleton, fps=detections.fps, **labels)


def _cameras(names: Sequence[str], options: ReadOptions) -> CameraRig:
    sizes = np.array([size or (np.nan, np.nan) for size in _image_sizes(names, options.image_size)], float)
    cameras = dataclasses.replace(CameraRig.uncalibrated(len(names)), names=tuple(names), size=sizes)
    require(options.calibration is None or len(names) > 1, "`calibration=` needs two cameras or more.")
    return cameras if options.calibration is None else read_calibration(options.calibration, cameras)


def _at_rates(files: Sequence[File], fps: Sequence[float]) -> list[File]:
    """The files at the frame rates that the user states, which take the place of their own rates and times."""
    _require_rates(fps, len(files))
    if not fps:
        return list(files)
    rates = np.resize(fps, len(files)).tolist()
    return [dataclasses.replace(file, fps=rate, time=None) for file, rate in zip(files, rates, strict=True)]


def _require_rates(fps: Sequence[float], inputs: int) -> None:
    require(
        len(fps) in (0, 1, inputs) and all(1 / MAX_FPS < rate < MAX_FPS for rate in fps),
        f"`fps=` takes one positive frame rate, or one for each of the {inputs} inputs.",
    )


def _one_camera(name: str, file: Poses | Detections, skeleton: Skeleton) -> Detections:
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
    require(in_view(file.keypoints).any(), f"{name}: nobody was detected in it.")
    return dataclasses.replace(
        file, keypoints=skeletons.map_keypoints(file.keypoints, file.skeleton, skeleton), skeleton=skeleton
    )


def _people(name: str, detections: Detections) -> list[Person]:
    people = [person for person in find_people(detections) if person.prominence]
    require(people, f"{name}: nobody was detected in it.")
    return people


def _candidates(name: str, detections: Detections, fps: float | None) -> pairwise.Candidates:
    """At the take's frame rate, which is also that of a camera that has none."""
    time = detections.frames / (detections.fps or fps or 1) if detections.time is None else detections.time
    with reading(name, "one camera's keypoints"):
        frames, rows = steady_frames(time, fps or 1)
    people = [
        Person(resample(keypoints, rows), prominence)
        for keypoints, prominence in _people(name, detections)[:_CANDIDATES]
    ]
    return pairwise.Candidates(name, people, int(frames[0]) if len(frames) else 0)
