"""Finds where a camera was knocked, and turns its later keypoints back.

Two cameras can hardly tell a pan from a step sideways. But no body moves as a whole in one frame and then stops.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from hpejax.multiview.bearings import length, rotation_between
from hpejax.structures import CameraRig
from hpejax.structures.camera import project
from hpejax.tracking.people import center_and_radius, in_view

_MIN_JUMP = 0.12  # Body radii: about 5 cm.
_MIN_JUMP_OVER_USUAL = 5.0  # Times the mean step of the frames around it.
_MAX_SPREAD = 0.6  # Of the joints' own steps about the common one, as a share of it.
_MAX_CHANGE_OF_POSE = 0.25  # Body radii. With more, it is somebody else or another moment.
_CONTEXT = 15  # Frames.


class Bump(NamedTuple):
    """From this frame on, what was at the pixel `before` is at `after`."""

    frame: int
    before: Float[np.ndarray, " 2"]
    after: Float[np.ndarray, " 2"]


def find_bumps(keypoints: Float[np.ndarray, "T K J 3"]) -> list[Bump]:
    center, radius = center_and_radius(keypoints)
    seen = in_view(keypoints)
    # A jump breaks the tracks, so people are paired by their order from left to right.
    order = np.argsort(np.where(seen, center[..., 0], np.inf), axis=1)
    points = np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.nan)
    steps = np.diff(np.take_along_axis(points, order[..., None, None], axis=1), axis=0)
    steps = steps.reshape(len(steps), keypoints[0, ..., 0].size, 2)
    count = seen.sum(axis=1)
    is_usable = (count[1:] == count[:-1]) & (np.isfinite(steps[..., 0]).sum(axis=1) >= keypoints.shape[2] / 2)
    if is_usable.sum() < _CONTEXT:
        return []
    common = np.zeros((len(steps), 2))
    common[is_usable] = np.nanmedian(steps[is_usable], axis=1)
    jumps = common - ndimage.median_filter(common, (5, 1), mode="mirror")
    sizes = length(jumps)
    usual = (ndimage.uniform_filter1d(length(common), _CONTEXT) * _CONTEXT - length(common)) / (_CONTEXT - 1)
    body = radius.max(axis=1)[1:]
    is_surrounded = ndimage.minimum_filter1d(is_usable, 5, mode="constant")
    bumps = []
    for step in np.flatnonzero(is_surrounded & (sizes > _MIN_JUMP * body) & (sizes > _MIN_JUMP_OVER_USUAL * usual)):
        spread = np.nanquantile(length(steps[step] - common[step]), 0.7)
        returns = length(jumps[max(step - _CONTEXT, 0) : step + _CONTEXT] + jumps[step]).min() < sizes[step] / 2
        if spread < min(_MAX_SPREAD * sizes[step], _MAX_CHANGE_OF_POSE * body[step]) and not returns:
            after = center[step + 1, seen[step + 1]].mean(axis=0)
            bumps.append(Bump(int(step) + 1, after - jumps[step], after))
    return bumps


def turn_of(bump: Bump, camera: CameraRig) -> Float[np.ndarray, "3 3"]:
    """The rotation, in the camera's axes, that takes a ray from after the bump to where it was before."""
    after, before = camera.rays(np.array([[bump.after, bump.before]]))[0] @ camera.rotation[0].T
    return rotation_between(after, before)


def undo_bumps(
    keypoints: Float[np.ndarray, "T K J 3"], bumps: list[Bump], camera: CameraRig
) -> Float[np.ndarray, "T K J 3"]:
    """As the camera would have seen them, had it stayed as in its first frame."""
    if not bumps:
        return keypoints
    turns = np.tile(np.eye(3), (len(keypoints), 1, 1, 1, 1))
    for bump in bumps:
        turns[bump.frame :] @= turn_of(bump, camera)
    return turned(keypoints[:, :, None], turns, camera)[:, :, 0]


def turned(
    keypoints: Float[np.ndarray, "*batch V J 3"], turns: Float[np.ndarray, "*#batch V 3 3"], rig: CameraRig
) -> Float[np.ndarray, "*batch V J 3"]:
    """The keypoints, with their rays rotated in each camera's axes."""
    present = keypoints[..., 2:] > 0
    rays = rig.rays(np.where(present, keypoints[..., :2], rig.center[:, None])) @ rig.rotation.mT @ turns.mT
    pixels = project(rays, rig.focal[:, None], rig.center[:, None], distortion=rig.distortion[:, None])
    return np.concatenate([pixels * present, keypoints[..., 2:]], axis=-1, dtype=np.float32)
