"""Predicted keypoints, and the files that they can be saved as."""

import collections
import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from etils import epath
from jaxtyping import Float, UInt8

from hpejax.errors import UserError, require
from hpejax.formats.media import photos, video
from hpejax.formats.media.footage import Footage
from hpejax.runtime.files import PathLike, choose_writer, write_json
from hpejax.skeletons import Skeleton
from hpejax.structures import Poses

_log = logging.getLogger(__name__)


class PoseDetection(NamedTuple):
    """One person in one picture, as x, y and confidence."""

    frame: int
    person: int
    keypoints: Float[np.ndarray, "J 3"]


@dataclasses.dataclass(frozen=True)
class KeypointResult:
    """The keypoints of everybody in some footage.

    Attributes:
        detections: in order of picture, and then of person.
        errors: one for each photo that could not be read.
    """

    footage: Footage
    skeleton: Skeleton
    detections: Sequence[PoseDetection]
    errors: Sequence[UserError] = ()

    @functools.cached_property
    def by_frame(self) -> dict[int, list[PoseDetection]]:
        """The detections of each picture, which may be none."""
        frames = collections.defaultdict(list)
        for detection in self.detections:
            frames[detection.frame].append(detection)
        return frames

    def poses(self) -> Poses:
        """Each photo is a clip, under its name. A video's frame with nobody has a row of zeros."""
        rows = list(self.detections)
        stills = self.footage.fps is None
        if not stills:
            nobody = np.zeros((len(self.skeleton), 3), np.float32)
            rows = [row for n in range(self.footage.count) for row in self.by_frame[n] or [PoseDetection(n, 0, nobody)]]
        frame, person, keypoints = map(np.array, zip(*rows, strict=True))
        clip = np.array([os.fspath(self.footage.files[number]) for number in frame]) if stills else None
        return Poses(
            keypoints[:, None],
            self.skeleton,
            clip,
            frame,
            person,
            fps=self.footage.fps,
            time=self.footage.time_of(frame),
        )

    def overlays(self) -> Iterator[tuple[int, UInt8[np.ndarray, "H W 3"]]]:
        """Each readable picture's number, and the picture with its skeletons drawn in."""
        from hpejax import viz  # Late, as Matplotlib is slow to import.

        is_numbered = any(detection.person for detection in self.detections)
        for number, picture in enumerate(self.footage.pictures()):
            if not isinstance(picture, UserError):
                detections = self.by_frame[number]
                people = np.reshape([detection.keypoints for detection in detections], (-1, len(self.skeleton), 3))
                labels = [str(detection.person) for detection in detections if is_numbered]
                yield number, viz.with_skeletons(np.asarray(picture), people, self.skeleton, labels)


Writer = Callable[[KeypointResult, PathLike], None]


def write(
    footage: Footage, find: Callable[[Footage], KeypointResult], output: str, overlay: PathLike | None, nobody: str
) -> None:
    """Checks the outputs' names, finds the keypoints, and writes them. `nobody` is the message if there are none."""
    writers = {output: writer(output, footage)}
    if overlay:
        writers[os.fspath(overlay)] = overlay_writer(overlay, footage)
    result = find(footage)
    unread = str(result.errors[0]) if result.errors else ""
    require(result.detections, unread or f"{footage.name}: {nobody}")
    for path, save in writers.items():
        save(result, path)
    shown = len({detection.frame for detection in result.detections})
    _log.info("Wrote %s: somebody is in %d of %d pictures.", " and ".join(writers), shown, footage.count)
    for error in result.errors[1:]:
        _log.warning("Left out %s", error)
    require(not result.errors, f"{unread} The readable photos have been written.")


def writer(path: PathLike, footage: Footage) -> Writer:
    """For `output=`: keypoints, or what `overlay_writer` would draw."""
    return choose_writer(path, {".npz": _save_npz, ".json": _save_json} | _overlay_writers(path, footage))


def overlay_writer(path: PathLike, footage: Footage) -> Writer:
    """An image for one photo, a folder for photos, and a video for frames."""
    target = epath.Path(path)
    writers = _overlay_writers(path, footage)
    inputs = {os.path.realpath(source) for file in footage.files for source in (file, file.parent)}
    require(os.path.realpath(target) not in inputs, f"`overlay={path}` is an input. Choose another path.")
    if footage.files and (target.is_dir() or not (target.suffix or target.exists())):
        names = collections.Counter(map(_overlay_name, footage.files))
        require(len(names) == footage.count, f"`overlay={path}`: two photos would both be {names.most_common()[0][0]}.")
        return _save_folder
    choices = [*writers, "a folder's name"] if footage.files else list(writers)
    require(target.suffix.lower() in writers, f"`overlay={path}`: for this input, give {' or '.join(choices)}.")
    return writers[target.suffix.lower()]


def _overlay_writers(path: PathLike, footage: Footage) -> dict[str, Writer]:
    if not footage.fps:
        return dict.fromkeys((".png", ".jpg", ".jpeg") if footage.count == 1 else (), _save_image)
    video.check_writable(path, footage.count)
    return dict.fromkeys((".mp4", ".gif"), _save_video)


def _overlay_name(file: epath.Path) -> str:
    return f"{file.name}.overlay.jpg"


def _save_npz(result: KeypointResult, path: PathLike) -> None:
    result.poses().save(path)


def _save_json(result: KeypointResult, path: PathLike) -> None:
    """In the layout of MMPose's video demo."""

    def instance(detection: PoseDetection) -> dict[str, object]:
        keypoints = detection.keypoints.astype(float)
        points = keypoints[:, :2].round(2).tolist()
        scores = keypoints[:, 2].round(4).tolist()
        return {"track_id": detection.person, "keypoints": points, "keypoint_scores": scores}

    def frame(number: int) -> dict[str, object]:
        name = {"file": os.fspath(result.footage.files[number])} if result.footage.files else {}
        time = {} if result.footage.time is None else {"time": round(float(result.footage.time[number]), 6)}
        return {"frame_id": number, **name, **time, "instances": list(map(instance, result.by_frame[number]))}

    meta = {"keypoint_id2name": dict(enumerate(result.skeleton.joints)), "fps": result.footage.fps}
    frames = list(map(frame, range(result.footage.count)))
    write_json(path, {"meta_info": meta | {"stills": not result.footage.fps}, "instance_info": frames}, indent=None)


def _save_image(result: KeypointResult, path: PathLike) -> None:
    photos.write_photo(path, next(result.overlays())[1])


def _save_folder(result: KeypointResult, path: PathLike) -> None:
    for number, image in result.overlays():
        photos.write_photo(epath.Path(path) / _overlay_name(result.footage.files[number]), image)


def _save_video(result: KeypointResult, path: PathLike) -> None:
    result.footage.write_video(path, (image for _, image in result.overlays()))
