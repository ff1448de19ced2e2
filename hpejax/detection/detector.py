"""From photos and videos to everybody's keypoints."""

import contextlib
import functools
import hashlib
import itertools
import logging
import os
import re
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import filelock
import numpy as np
from etils import epath

from hpejax.detection import blazepose, detr, following, photos, vitpose
from hpejax.detection.estimator import Estimator, Picture
from hpejax.detection.identities import identify
from hpejax.detection.journal import Journal, read_kept
from hpejax.detection.results import KeypointResult, PoseDetection
from hpejax.detection.scaling import at_full_size, reduction
from hpejax.detection.search import Networks
from hpejax.errors import UserError, reading, require, writing
from hpejax.formats.keypoints.presence import drop_guesses
from hpejax.formats.media.footage import Footage, open_footage
from hpejax.formats.weights import hub
from hpejax.runtime import caches
from hpejax.runtime.files import PathLike, listed_paths, write_npz
from hpejax.runtime.progress import Progress, tracked
from hpejax.structures import Poses

_log = logging.getLogger(__name__)

NOBODY = "nobody was found in it. People must be 32 pixels tall or more, with their head and trunk in view."

_REVISION = 1  # Raise it with any change to the detections, so that kept ones are made again.
_MAX_STRETCH_BYTES = 384 * 2**20  # Two stretches are in memory at a time.


class Detector:
    """Finds and follows people. Its weights are read, or fetched, only when there is work for them.

    Args:
        weights: BlazePose's `.task` or `.tflite` files, with commas between them; or a ViTPose model's folder, or its
            OWNER/NAME on the Hugging Face hub. By default BlazePose's full model.
        folder: where each video's detections are kept, under its name. By default in the cache.
    """

    def __init__(self, weights: PathLike | None = None, folder: PathLike | None = None) -> None:
        self._weights = os.fspath(weights or "")
        self._folder = folder
        self.kept: dict[str, epath.Path] = {}  # Each video's file of detections.

    def require_used(self, source: PathLike) -> None:
        """Refuses weights that were named for input with no video in it."""
        require(self.kept or not self._weights, f"{source}: `detector=` is for videos, and this holds keypoints.")

    @functools.cached_property
    def estimator(self) -> Estimator:
        paths = listed_paths(self._weights)
        if all(path.lower().endswith(blazepose.SUFFIXES) for path in paths):
            return blazepose.load(paths) if paths else _default_estimator()
        require(
            epath.Path(self._weights).is_dir() or re.fullmatch(hub.NAME, self._weights),
            f"`detector={self._weights}`: give .task or .tflite files, or a ViTPose model's folder or name on the hub.",
        )
        return vitpose.load(self._weights)

    @property
    def networks(self) -> Networks:
        return Networks(self.estimator, _finder())

    def find(self, footage: Footage) -> KeypointResult:
        """Everybody in photos; or in a video, where each keeps one number. The most prominent come first."""
        skeleton = self.estimator.skeleton
        if footage.fps:
            arrays = self._followed(footage)
            rows = zip(arrays["frame"].tolist(), arrays["person"].tolist(), arrays["keypoints"][:, 0], strict=True)
            return KeypointResult(footage, skeleton, [PoseDetection(*row) for row in rows if row[2].any()])
        detections = []
        errors = []
        for number, photo in enumerate(tracked(footage.pictures(), "keypoints", footage.count, unit="photo")):
            if isinstance(photo, UserError):
                errors.append(photo)
                continue
            factor = reduction(photo.size)
            people = at_full_size(photos.people_in(self.networks, np.asarray(photo.reduce(factor))), factor)
            detections += [PoseDetection(number, person, keypoints) for person, keypoints in enumerate(people)]
        return KeypointResult(footage, skeleton, detections, errors)

    def poses(self, video: str) -> Poses:
        """Everybody in a video, which must show somebody. Guessed joints, such as those outside it, are 0."""
        result = self.find(open_footage(video))
        require(result.detections, f"{video}: {NOBODY}")
        poses = result.poses()
        keypoints = poses.keypoints[:, 0]
        keypoints[((keypoints[..., :2] < 0) | (keypoints[..., :2] > result.footage.size())).any(axis=-1)] = 0
        drop_guesses(keypoints)
        return poses

    def kept_files(self) -> dict[str, str]:
        """The path of each video's detections, under a file name that tells which video it is."""
        return dict(zip(_file_names(list(self.kept)), map(os.fspath, self.kept.values()), strict=True))

    def _followed(self, footage: Footage) -> dict[str, np.ndarray]:
        """The arrays of a poses file. They are kept, and so is the work on the way to them."""
        source = _digest(footage, self.estimator)
        file = self._file_for(footage.name, source)
        locks = caches.folder() / "keypoints"
        with writing(locks), filelock.FileLock(locks / f"{source}.lock"):
            kept = read_kept(file)
            if str(kept.get("source")) == source:
                _log.info("%s: its detections are taken from %s.", footage.name, file)
                return kept
            journal = Journal(file.with_name(f".{file.stem}.unfinished"), source)
            self._follow(footage, journal)
            arrays = self._arrays(footage, journal.sightings()) | {"source": np.array(source)}
            write_npz(file, arrays)
            journal.delete()
        return arrays

    def _follow(self, footage: Footage, journal: Journal) -> None:
        assert footage.fps
        with (
            Progress(epath.Path(footage.name).name, footage.count, unit="frame", start=journal.done) as progress,
            contextlib.closing(_stretches(footage, journal.done)) as stretches,
        ):
            for pictures in stretches:
                journal.add(*following.follow(self.networks, pictures, footage.fps, journal.state), max(pictures) + 1)
                progress.update(journal.done)

    def _arrays(self, footage: Footage, sightings: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        assert footage.fps
        detections = []
        if sightings:
            person = identify(sightings, footage.fps)
            frame = sightings["frame"]
            keypoints = at_full_size(sightings["keypoints"], reduction(footage.size()))
            rows = [row for row in np.lexsort([person, frame]) if person[row] >= 0]
            detections = [PoseDetection(int(frame[row]), int(person[row]), keypoints[row]) for row in rows]
        return KeypointResult(footage, self.estimator.skeleton, detections).poses().arrays()

    def _file_for(self, name: str, source: str) -> epath.Path:
        if self._folder is None:
            self.kept[name] = epath.Path(caches.folder() / "keypoints" / f"{source}.npz")
        elif name not in self.kept:
            self.kept[name] = epath.Path(self._folder) / _file_names([*self.kept, name])[-1]
        return self.kept[name]


class TakeDetector(Detector):
    """For one take, whose videos' poses are asked for again, and may be corrected in `found` meanwhile."""

    def __init__(self, weights: PathLike | None = None, folder: PathLike | None = None) -> None:
        super().__init__(weights, folder)
        self.found: dict[str, Poses] = {}

    def poses(self, video: str) -> Poses:
        if video not in self.found:
            self.found[video] = super().poses(video)
        return self.found[video]


def _file_names(videos: Sequence[str]) -> list[str]:
    """A file name for each video's detections. Phones give the same names, so later ones are numbered."""
    names: list[str] = []
    for video in videos:
        stem = epath.Path(video).stem
        choices = (f"{stem}_{number}.npz" if number > 1 else f"{stem}.npz" for number in itertools.count(1))
        names.append(next(name for name in choices if name.lower() not in map(str.lower, names)))
    return names


_default_estimator = functools.cache(blazepose.load)
_finder = functools.cache(detr.load)


def _digest(footage: Footage, estimator: Estimator) -> str:
    """Changes with anything that the detections depend on."""
    digest = hashlib.sha256(f"{_REVISION} {estimator.digest} {footage.fps} {footage.time is None}".encode())
    for path in footage.files or [epath.Path(footage.name)]:
        with reading(path, "a video"), path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()[:24]


def _stretches(footage: Footage, start: int) -> Generator[dict[int, Picture], None, None]:
    """Frames by their numbers, on the device. The next stretch is decoded while one is in use."""
    size = footage.size()
    factor = reduction(size)
    length = int(np.clip(round(footage.fps or 1), 1, _MAX_STRETCH_BYTES * factor**2 // (3 * size[0] * size[1])))
    frames = enumerate(footage.frames(start, factor), start)

    def read(count: int) -> dict[int, Picture]:
        return {number: Picture.of(frame) for number, frame in itertools.islice(frames, count)}

    with ThreadPoolExecutor(1) as decoder:
        pictures = read(length if start else 1)  # The first frame stands alone, so that people are found in it.
        while pictures:
            upcoming = decoder.submit(read, length)
            yield pictures
            pictures.clear()
            pictures = upcoming.result()
