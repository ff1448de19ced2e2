"""Found keypoints, and the files that they can be saved as."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from etils import epath
from jaxtyping import UInt8

from hpejax import viz
from hpejax.datasets.footage import Footage
from hpejax.errors import UserError, require
from hpejax.formats.media import photos, video
from hpejax.runtime.files import PathLike, choose_writer, write_json
from hpejax.skeletons import Skeleton
from hpejax.structures import Poses
from hpejax.tasks.deeppose.following import Sighting


@dataclasses.dataclass(frozen=True)
class Found:
    """Who was seen in each picture. `faults` are the photos that could not be read."""

    footage: Footage
    skeleton: Skeleton
    sightings: Sequence[Sighting]
    faults: Sequence[UserError] = ()

    @functools.cached_property
    def by_frame(self) -> dict[int, list[Sighting]]:
        frames = collections.defaultdict(list)
        for sighting in self.sightings:
            frames[sighting.frame].append(sighting)
        return frames

    def poses(self) -> Poses:
        """Each photo is a clip, under its name. A video's frame with nobody has a row of zeros."""
        rows, stills = list(self.sightings), self.footage.fps is None
        if not stills:
            nobody = np.zeros((len(self.skeleton), 3), np.float32)
            rows = [row for n in range(self.footage.count) for row in self.by_frame[n] or [Sighting(n, 0, nobody)]]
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
        for number, picture in enumerate(self.footage.pictures()):
            if not isinstance(picture, UserError):
                people = np.reshape([seen.keypoints for seen in self.by_frame[number]], (-1, len(self.skeleton), 3))
                yield number, viz.with_skeletons(np.asarray(picture), people, self.skeleton)


Writer = Callable[[Found, PathLike], None]


def writer(path: PathLike, footage: Footage) -> Writer:
    """For `output=`: keypoints, or what `overlay_writer` would draw."""
    return choose_writer(path, {".npz": _save_npz, ".json": _save_json} | _overlay_writers(path, footage))


def overlay_writer(path: PathLike, footage: Footage) -> Writer:
    """An image for one photo, a folder for photos, and a video for frames."""
    target, writers = epath.Path(path), _overlay_writers(path, footage)
    places = {os.path.realpath(place) for file in footage.files for place in (file, file.parent)}
    require(os.path.realpath(target) not in places, f"`overlay={path}` is an input. Choose another place.")
    if footage.files and (target.is_dir() or not (target.suffix or target.exists())):
        names = collections.Counter(map(_overlay_name, footage.files))
        require(len(names) == footage.count, f"`overlay={path}`: two photos would both be {names.most_common()[0][0]}.")
        return _save_folder
    choices = [*writers, *["a folder's name"] * bool(footage.files)]
    require(target.suffix.lower() in writers, f"`overlay={path}`: for this input, give {' or '.join(choices)}.")
    return writers[target.suffix.lower()]


def _overlay_writers(path: PathLike, footage: Footage) -> dict[str, Writer]:
    if not footage.fps:
        return dict.fromkeys((".png", ".jpg", ".jpeg") if footage.count == 1 else (), _save_image)
    video.check_writable(path, footage.count)
    return dict.fromkeys((".mp4", ".gif"), _save_video)


def _overlay_name(file: epath.Path) -> str:
    return f"{file.name}.overlay.jpg"


def _save_npz(found: Found, path: PathLike) -> None:
    found.poses().save(path)


def _save_json(found: Found, path: PathLike) -> None:
    """In the layout of MMPose's video demo."""

    def instance(seen: Sighting) -> dict[str, object]:
        keypoints = seen.keypoints.astype(float)
        points, scores = keypoints[:, :2].round(2).tolist(), keypoints[:, 2].round(4).tolist()
        return {"track_id": seen.person, "keypoints": points, "keypoint_scores": scores}

    def frame(number: int) -> dict[str, object]:
        name = {"file": os.fspath(found.footage.files[number])} if found.footage.files else {}
        time = {} if found.footage.time is None else {"time": round(float(found.footage.time[number]), 6)}
        return {"frame_id": number, **name, **time, "instances": list(map(instance, found.by_frame[number]))}

    meta = {"keypoint_id2name": dict(enumerate(found.skeleton.joints)), "fps": found.footage.fps}
    frames = list(map(frame, range(found.footage.count)))
    write_json(path, {"meta_info": meta | {"stills": not found.footage.fps}, "instance_info": frames}, indent=None)


def _save_image(found: Found, path: PathLike) -> None:
    photos.write_photo(path, next(found.overlays())[1])


def _save_folder(found: Found, path: PathLike) -> None:
    for number, image in found.overlays():
        photos.write_photo(epath.Path(path) / _overlay_name(found.footage.files[number]), image)


def _save_video(found: Found, path: PathLike) -> None:
    found.footage.write_video(path, (image for _, image in found.overlays()))
