"""The labels of Human3.6M, MPI-INF-3DHP and SkiPose, each in its publisher's layout."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.io
from etils import epath
from jaxtyping import Float, Int

from hpejax import skeletons
from hpejax.errors import UserError, import_extra, reading, require
from hpejax.runtime.files import PathLike, on_disk

_log = logging.getLogger(__name__)

SKELETON = skeletons.load("h36m17")

_H36M_CAMERAS = ("54138969", "55011271", "58860488", "60457274")
_H36M_TAKES = 30
_H36M_JOINTS = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]
_3DHP_CAMERAS = (0, 2, 4, 7, 8)  # Those at chest height.
_3DHP_TRAINING_JOINTS = [4, 23, 24, 25, 18, 19, 20, 3, 5, 6, 7, 9, 10, 11, 14, 15, 16]
_3DHP_TEST_JOINTS = [14, 8, 9, 10, 11, 12, 13, 15, 1, 16, 0, 5, 6, 7, 2, 3, 4]
_3DHP_TEST_SET = "mpi_inf_3dhp_test_set"
_SKIPOSE_PIXELS = 256


class Video(NamedTuple):
    """The labelled frames of one camera, in pixels and in mm in its axes."""

    name: str
    frames: Int[np.ndarray, " T"]
    keypoints: Float[np.ndarray, "T 17 2"]
    joints: Float[np.ndarray, "T 17 3"]


class Take(NamedTuple):
    """Simultaneous videos. Takes of one `rig` share static cameras; -1 marks moving ones."""

    subject: int
    rig: int
    videos: Sequence[Video]


class PoseSet(NamedTuple):
    """`subjects` are those of each split, where the labels do not say. `test_stride` is the papers' usual."""

    name: str
    layout: str
    signs: Sequence[str]
    subjects: dict[str, Sequence[int]]
    test_stride: int
    read: Callable[[epath.Path, str, Sequence[int]], Iterator[Take]]

    def takes(self, path: PathLike, split: str, subjects: Sequence[int]) -> Iterator[Take]:
        """Of "train" or "test"; without `subjects`, of all that it has."""
        try:
            yield from self.read(epath.Path(path), split, subjects or self.subjects.get(split, ()))
        except FileNotFoundError as error:
            raise UserError(f"{error} is missing. {self.name} has {self.layout}.") from None


def pose_set_in(path: PathLike) -> PoseSet | None:
    root = epath.Path(path)
    return next((kind for kind in _SETS if root.is_dir() and any(any(root.glob(x)) for x in kind.signs)), None)


def _existing(path: epath.Path) -> epath.Path:
    if not path.exists():
        raise FileNotFoundError(path)
    return path


def _h36m(root: epath.Path, split: str, subjects: Sequence[int]) -> Iterator[Take]:
    def pose(path: epath.Path, axes: int) -> np.ndarray:
        file, cdflib = on_disk(_existing(path)), import_extra("cdflib", "datasets")
        with reading(path, "Human3.6M's poses"):
            return np.reshape(cdflib.CDF(file).varget("Pose"), (-1, 32, axes))[:, _H36M_JOINTS]

    for subject in subjects:
        flat, deep = (root / f"S{subject}/MyPoseFeatures/{kind}" for kind in ("D2_Positions", "D3_Positions_mono"))
        names = {re.sub(r"\.\d+\.cdf$", "", file.name) for folder in (flat, deep) for file in folder.glob("*.*.cdf")}
        if not names:
            raise FileNotFoundError(flat / "*.cdf")
        actions = sorted(name for name in names if not name.startswith(("_ALL", ".")))
        if len(actions) != _H36M_TAKES:
            _log.warning("%s has %d takes, but Human3.6M has %d a subject.", flat, len(actions), _H36M_TAKES)
        for action in actions:
            videos = []
            for name in (f"{action}.{camera}" for camera in _H36M_CAMERAS):
                keypoints, joints = pose(flat / f"{name}.cdf", 2), pose(deep / f"{name}.cdf", 3)
                frames = np.arange(min(len(keypoints), len(joints)))
                videos.append(Video(f"S{subject}/{name}", frames, keypoints[frames], joints[frames]))
            yield Take(subject, subject, videos)


def _3dhp(root: epath.Path, split: str, subjects: Sequence[int]) -> Iterator[Take]:
    """The truth is `univ_annot3`, which the publisher's own scorer takes."""
    if split == "test":
        yield from (_3dhp_test(root, subject) for subject in subjects)
        return
    for subject, sequence in ((subject, sequence) for subject in subjects for sequence in (1, 2)):
        folder = f"S{subject}/Seq{sequence}"
        path, videos = _existing(root / folder / "annot.mat"), []
        with reading(path, "3DHP's labels"), path.open("rb") as file:
            cells = scipy.io.loadmat(file, variable_names=["annot2", "univ_annot3"])
            for camera in _3DHP_CAMERAS:
                keypoints, joints = (
                    cells[key].ravel()[camera].reshape(-1, 28, axes)[:, _3DHP_TRAINING_JOINTS]
                    for key, axes in (("annot2", 2), ("univ_annot3", 3))
                )
                videos.append(Video(f"{folder}/video_{camera}", np.arange(len(joints)), keypoints, joints))
        yield Take(subject, 10 * subject + sequence, videos)


def _3dhp_test(root: epath.Path, subject: int) -> Take:
    places = [root / f"{f'{_3DHP_TEST_SET}/' * depth}TS{subject}/annot_data.mat" for depth in (1, 2, 0)]
    path = _existing(next((place for place in places if place.exists()), places[0]))
    with reading(path, "3DHP's test labels"):
        valid, keypoints, joints = _hdf5(path, "valid_frame", "annot2", "univ_annot3")
        frames = np.flatnonzero(valid)
        labels = (x.reshape(valid.size, 17, -1)[frames][:, _3DHP_TEST_JOINTS] for x in (keypoints, joints))
        return Take(subject, -1, [Video(f"TS{subject}", frames, *labels)])


def _skipose(root: epath.Path, split: str, subjects: Sequence[int]) -> Iterator[Take]:
    """A row is one image, and a camera may lack some of a run's frames."""
    path = _existing(root / split / "labels.h5")
    with reading(path, "SkiPose's labels"):
        *numbers, flat, deep = _hdf5(path, "subj", "seq", "cam", "frame", "2D", "3D")
        subject, sequence, camera, frame = (column.ravel().astype(int) for column in numbers)
        keypoints, joints = _SKIPOSE_PIXELS * flat.reshape(len(frame), 17, 2), 1000 * deep.reshape(len(frame), 17, 3)
        absent = sorted(set(subjects) - set(subject.tolist()))
        require(not absent, f"it has no subject {absent[:1]}, only {np.unique(subject).tolist()}.")
    for run in np.unique(sequence[np.isin(subject, subjects or subject)]):
        videos = []
        for view in np.unique(camera[sequence == run]):
            rows = np.flatnonzero((sequence == run) & (camera == view))
            rows = rows[np.argsort(frame[rows])]
            videos.append(Video(f"{split}/seq_{run:03d}/cam_{view:02d}", frame[rows], keypoints[rows], joints[rows]))
        yield Take(int(subject[rows[0]]), -1, videos)


def _hdf5(path: epath.Path, *keys: str) -> list[Any]:
    with path.open("rb") as file, import_extra("h5py", "datasets").File(file) as content:
        return [content[key][()] for key in keys]


_SETS = (
    PoseSet(
        "Human3.6M",
        "S1/MyPoseFeatures/D2_Positions/ACTION.CAMERA.cdf, and the same in D3_Positions_mono, for four cameras",
        ["S*/MyPoseFeatures"],
        {"train": (1, 5, 6, 7, 8), "test": (9, 11)},
        64,
        _h36m,
    ),
    PoseSet(
        "MPI-INF-3DHP",
        f"S1/Seq1/annot.mat to S8/Seq2/annot.mat, and {_3DHP_TEST_SET}/TS1/annot_data.mat to TS6",
        ["S*/Seq*/annot.mat", _3DHP_TEST_SET, "TS*/annot_data.mat"],
        {"train": range(1, 9), "test": range(1, 7)},
        1,
        _3dhp,
    ),
    PoseSet("SkiPose", "train/labels.h5 and test/labels.h5", ["train/labels.h5", "test/labels.h5"], {}, 1, _skipose),
)
EXPECTED = " ".join(f"{kind.name} has {kind.layout}." for kind in _SETS)
