"""Human3.6M's poses, from its CDF files."""

import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath
from jaxtyping import Float

from hpejax.datasets.pose_sets.labels import LabelledView, MultiViewTake, PoseSet, required
from hpejax.errors import import_extra, reading
from hpejax.runtime.files import on_disk

_log = logging.getLogger(__name__)

_CAMERAS = ("54138969", "55011271", "58860488", "60457274")
_TAKES_PER_SUBJECT = 30
_STORED_JOINTS = 32
_JOINTS = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]


def _read(root: epath.Path, split: str, subjects: Sequence[int]) -> Iterator[MultiViewTake]:
    for subject in subjects:
        folder_2d = root / f"S{subject}/MyPoseFeatures/D2_Positions"
        folder_3d = root / f"S{subject}/MyPoseFeatures/D3_Positions_mono"
        for action in _actions(folder_2d, folder_3d):
            views = []
            for camera in _CAMERAS:
                name = f"{action}.{camera}"
                keypoints = _read_poses(folder_2d / f"{name}.cdf", axes=2)
                joints = _read_poses(folder_3d / f"{name}.cdf", axes=3)
                frames = np.arange(min(len(keypoints), len(joints)))
                views.append(LabelledView(f"S{subject}/{name}", frames, keypoints[frames], joints[frames]))
            yield MultiViewTake(subject, rig=subject, views=views)


def _actions(folder_2d: epath.Path, folder_3d: epath.Path) -> list[str]:
    files = [*folder_2d.glob("*.*.cdf"), *folder_3d.glob("*.*.cdf")]
    if not files:
        raise FileNotFoundError(folder_2d / "*.cdf")
    names = {re.sub(r"\.\d+\.cdf$", "", file.name) for file in files}
    actions = sorted(name for name in names if not name.startswith(("_ALL", ".")))
    if len(actions) != _TAKES_PER_SUBJECT:
        _log.warning("%s has %d takes, but Human3.6M has %d a subject.", folder_2d, len(actions), _TAKES_PER_SUBJECT)
    return actions


def _read_poses(path: epath.Path, axes: int) -> Float[np.ndarray, "T 17 D"]:
    file = on_disk(required(path))
    cdflib = import_extra("cdflib", "datasets")
    with reading(path, "Human3.6M's poses"):
        return np.reshape(cdflib.CDF(file).varget("Pose"), (-1, _STORED_JOINTS, axes))[:, _JOINTS]


POSE_SET = PoseSet(
    name="Human3.6M",
    layout="S1/MyPoseFeatures/D2_Positions/ACTION.CAMERA.cdf, and the same in D3_Positions_mono, for four cameras",
    patterns=["S*/MyPoseFeatures"],
    subjects={"train": (1, 5, 6, 7, 8), "test": (9, 11)},
    test_stride=64,
    read=_read,
)
