"""MPI-INF-3DHP's poses. The ground truth is `univ_annot3`, which the publisher's own scorer takes."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.io
from etils import epath

from hpejax.datasets.pose_sets.labels import MOVING_RIG, LabelledView, MultiViewTake, PoseSet, read_hdf5, required
from hpejax.errors import reading

_CAMERAS = (0, 2, 4, 7, 8)  # Those at chest height.
_SEQUENCES = (1, 2)
_STORED_TRAINING_JOINTS = 28
_TRAINING_JOINTS = [4, 23, 24, 25, 18, 19, 20, 3, 5, 6, 7, 9, 10, 11, 14, 15, 16]
_TEST_JOINTS = [14, 8, 9, 10, 11, 12, 13, 15, 1, 16, 0, 5, 6, 7, 2, 3, 4]
_TEST_SET = "mpi_inf_3dhp_test_set"


def _read(root: epath.Path, split: str, subjects: Sequence[int]) -> Iterator[MultiViewTake]:
    for subject in subjects:
        if split == "test":
            yield _test_take(root, subject)
        else:
            yield from (_training_take(root, subject, sequence) for sequence in _SEQUENCES)


def _training_take(root: epath.Path, subject: int, sequence: int) -> MultiViewTake:
    folder = f"S{subject}/Seq{sequence}"
    path = required(root / folder / "annot.mat")
    views = []
    with reading(path, "3DHP's labels"), path.open("rb") as file:
        cells = scipy.io.loadmat(file, variable_names=["annot2", "univ_annot3"])
        for camera in _CAMERAS:
            keypoints, joints = (
                cells[key].ravel()[camera].reshape(-1, _STORED_TRAINING_JOINTS, axes)[:, _TRAINING_JOINTS]
                for key, axes in (("annot2", 2), ("univ_annot3", 3))
            )
            views.append(LabelledView(f"{folder}/video_{camera}", np.arange(len(joints)), keypoints, joints))
    return MultiViewTake(subject, rig=10 * subject + sequence, views=views)


def _test_take(root: epath.Path, subject: int) -> MultiViewTake:
    folders = (root / _TEST_SET, root / _TEST_SET / _TEST_SET, root)
    paths = [folder / f"TS{subject}/annot_data.mat" for folder in folders]
    path = required(next((path for path in paths if path.exists()), paths[0]))
    with reading(path, "3DHP's test labels"):
        valid, *arrays = read_hdf5(path, "valid_frame", "annot2", "univ_annot3")
        frames = np.flatnonzero(valid)
        keypoints, joints = (x.reshape(valid.size, len(_TEST_JOINTS), -1)[frames][:, _TEST_JOINTS] for x in arrays)
    return MultiViewTake(subject, MOVING_RIG, [LabelledView(f"TS{subject}", frames, keypoints, joints)])


POSE_SET = PoseSet(
    name="MPI-INF-3DHP",
    layout=f"S1/Seq1/annot.mat to S8/Seq2/annot.mat, and {_TEST_SET}/TS1/annot_data.mat to TS6",
    patterns=["S*/Seq*/annot.mat", _TEST_SET, "TS*/annot_data.mat"],
    subjects={"train": range(1, 9), "test": range(1, 7)},
    test_stride=1,
    read=_read,
)
