"""SkiPose's poses. A row of its labels is one image, and a camera may lack some of a run's frames."""

from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath

from hpejax.datasets.pose_sets.labels import (
    MOVING_RIG,
    SKELETON,
    LabelledView,
    MultiViewTake,
    PoseSet,
    read_hdf5,
    required,
)
from hpejax.errors import reading, require

_IMAGE_SIDE = 256


def _read(root: epath.Path, split: str, subjects: Sequence[int]) -> Iterator[MultiViewTake]:
    path = required(root / split / "labels.h5")
    with reading(path, "SkiPose's labels"):
        *numbers, fractions, metres = read_hdf5(path, "subj", "seq", "cam", "frame", "2D", "3D")
        subject, sequence, camera, frame = (column.ravel().astype(int) for column in numbers)
        keypoints = _IMAGE_SIDE * fractions.reshape(len(frame), len(SKELETON), 2)
        joints = 1000 * metres.reshape(len(frame), len(SKELETON), 3)
    absent = sorted(set(subjects) - set(subject.tolist()))
    require(not absent, f"{path}: it has no subject {absent[:1]}, only {np.unique(subject).tolist()}.")
    for run in np.unique(sequence[np.isin(subject, subjects or subject)]):
        views = []
        for view in np.unique(camera[sequence == run]):
            rows = np.flatnonzero((sequence == run) & (camera == view))
            rows = rows[np.argsort(frame[rows])]
            name = f"{split}/seq_{run:03d}/cam_{view:02d}"
            views.append(LabelledView(name, frame[rows], keypoints[rows], joints[rows]))
        yield MultiViewTake(int(subject[rows[0]]), MOVING_RIG, views)


POSE_SET = PoseSet(
    name="SkiPose",
    layout="train/labels.h5 and test/labels.h5",
    patterns=["train/labels.h5", "test/labels.h5"],
    subjects={},
    test_stride=1,
    read=_read,
)
