"""The `detections.pickle` of the official CanonPose repository."""

from typing import IO

import numpy as np

from hpejax.formats.keypoints.naming import SkeletonHint
from hpejax.formats.keypoints.poses_file import poses_from_arrays
from hpejax.formats.pickles import load_pickle
from hpejax.structures.poses import Poses


def read_detections(file: IO[bytes]) -> Poses:
    """All its rows as unrelated instants, with the cameras in order of name."""
    content = load_pickle(file)
    cameras = sorted(content["poses_2d_pred"])
    subjects = np.asarray(content["subjects"]).reshape(-1)

    def stacked(key: str, planes: int) -> np.ndarray:
        # Each row holds every x, then every y.
        views = [np.asarray(content[key][camera]).reshape(len(subjects), planes, -1) for camera in cameras]
        return np.stack(views, axis=1).swapaxes(-1, -2)

    keypoints = np.concatenate([stacked("poses_2d_pred", 2), stacked("confidences", 1)], axis=-1)
    # Human3.6M's cameras stood still for each subject, but moved between subjects.
    arrays = {"keypoints": keypoints, "subject": subjects, "rig": subjects}
    return poses_from_arrays(arrays, SkeletonHint.of("canonpose16"))
