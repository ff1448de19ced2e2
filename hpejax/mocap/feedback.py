"""Hands a take's 3D result back to the detector, for the cameras that lost somebody."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from hpejax import skeletons
from hpejax.datasets.takes import CameraTake
from hpejax.detection import Detector, guided
from hpejax.formats.media.footage import open_footage
from hpejax.multiview import Reconstruction
from hpejax.skeletons import Skeleton
from hpejax.tracking.people import in_view

_MIN_OTHER_CAMERAS = 2


def corrections(
    detector: Detector, take: CameraTake, found: Reconstruction, fps: list[float]
) -> Iterator[tuple[str, guided.Corrected]]:
    """For each video that gains by it. Those that are flipped or hand-held are left as they are.

    Args:
        fps: the frame rates that the user stated, if any.
    """
    if not (take.survey and found.scene and found.cameras):
        return
    survey = take.survey
    for view, to_file, sways in zip(survey.views, survey.to_file, found.scene.sways, strict=True):
        name = take.cameras.names[view]
        if name in detector.kept and not sways and np.allclose(to_file, np.eye(3)):
            footage = open_footage(name, np.resize(fps, len(take.cameras))[view] if fps else None)
            time = take.start + take.cameras.time_offset[view] + footage.seconds
            expected = _expected(take, found, view, time, detector.estimator.skeleton)
            corrected = guided.correct(detector.estimator, footage, detector.poses(name), expected)
            if corrected.frames:
                yield name, corrected


def _expected(
    take: CameraTake, found: Reconstruction, view: int, time: Float[np.ndarray, " T"], skeleton: Skeleton
) -> Float[np.ndarray, "T P J 2"]:
    """Everybody's joints in one camera at these times, as far as enough of the others see them."""
    assert found.cameras is not None
    assert found.world is not None
    poses = take.poses
    is_known = np.delete(in_view(poses.keypoints), view, axis=1).sum(axis=1) >= _MIN_OTHER_CAMERAS
    joints = skeletons.map_joints(found.world, found.skeleton, skeleton)
    pixels = np.where(is_known[:, None, None], found.cameras.select([view]).project(joints)[:, 0], np.nan)
    people = poses.groups("person")
    by_frame = np.full((len(take.frames), len(people), *pixels.shape[1:]), np.nan, np.float32)
    for person, rows in enumerate(people):
        by_frame[poses.frame_numbers()[rows] - take.frames[0], person] = pixels[rows]
    return by_frame[np.interp(time, take.time, np.arange(len(take.time))).round().astype(int)]
