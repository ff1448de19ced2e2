"""The reference of Pose2Sim's four-camera clip."""

from pathlib import Path

import numpy as np

from hpejax import metrics, skeletons
from hpejax.skeletons import Skeleton

_PARTS = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
LIMBS = Skeleton.from_names(f"{side}_{part}" for part in _PARTS for side in ("left", "right"))


def read_trc(path: Path) -> np.ndarray:
    """The limb joints in mm, from a file in metres."""
    lines = path.read_text().splitlines()
    markers = np.loadtxt(lines[5:])[:, 2:].reshape(len(lines) - 5, -1, 3)
    return 1000 * skeletons.map_joints(markers, Skeleton.from_names(lines[3].split()[2:]), LIMBS)


def limb_error(truth: np.ndarray, joints: np.ndarray, skeleton: Skeleton) -> float:
    """PA-MPJPE against what `read_trc` gives."""
    return float(metrics.joint_errors(skeletons.map_joints(joints, skeleton, LIMBS), truth, align="similarity").mean())
