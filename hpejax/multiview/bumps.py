"""Finds where a camera was knocked, and turns its later keypoints back.

Two cameras can hardly tell a pan from a step sideways. But no body moves as a whole in one frame and then stops.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from hpejax.multiview.bearings import length, rotation_between
from hpejax.structures import CameraRig
from hpejax.structures.camera import project
from hpejax.tracking.people import center_and_radius, in_view

_REACH = 4  # Frames on each side, through which each joint's path is fitted with a parabola and a step.
_MIN_JUMP = 0.12  # Body radii: about 5 cm.
_MIN_JOINT_NOISE = 0.02  # Body radii.
_MIN_JUMP_OVER_SPEED = 6.0  # Frames that would have to be lost for the slower joints to jump as far.
_MAX_SPREAD = 0.5  # Of the joints' own jumps about the common one, as a share of it.
_MAX_CHANGE_OF_POSE = 0.3  # Body radii. With more, it is somebody else or another moment.
_CONTEXT = 15  # Frames. A jump that is undone within so many is a detector's slip.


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
    points = np.take_along_axis(points, order[..., None, None], axis=1).reshape(len(points), -1, 2)
    if len(points) < 2 * _CONTEXT:
        return []
    time = np.arange(2 * _REACH) - _REACH + 0.5
    design = np.column_stack([time > 0, time, time**2, np.ones_like(time)])
    windows = sliding_window_view(points, len(time), axis=0)
    fits = windows @ np.linalg.pinv(design).T.astype(np.float32)
    body = np.maximum(radius.max(axis=1)[_REACH:][: len(fits)], 1e-6)
    variance = np.mean((windows - fits @ design.T.astype(np.float32)) ** 2, axis=(-2, -1))
    weights = np.nan_to_num(1 / (variance + (_MIN_JOINT_NOISE * body[:, None]) ** 2))
    is_usable = np.ptp(sliding_window_view(seen.sum(axis=1), len(time)), axis=1) == 0
    is_usable &= np.count_nonzero(weights, axis=1) >= keypoints.shape[2] / 3
    share = weights * is_usable[:, None] / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
    jumps = np.einsum("tj,tja->ta", share, np.nan_to_num(fits[..., 0]))
    sizes = length(jumps)
    bumps = []
    for start in np.flatnonzero((sizes > _MIN_JUMP * body) & (sizes == ndimage.maximum_filter1d(sizes, len(time) + 1))):
        own_jumps, speeds = np.moveaxis(fits[start, share[start] > 0, :, :2], -1, 0)
        is_common = np.median(length(own_jumps - jumps[start])) < min(
            _MAX_SPREAD * sizes[start], _MAX_CHANGE_OF_POSE * body[start]
        )
        is_sudden = sizes[start] > _MIN_JUMP_OVER_SPEED * np.quantile(length(speeds), 0.2)
        others = np.r_[
            jumps[max(start - _CONTEXT, 0) : max(start - _REACH, 0)], jumps[start + _REACH : start + _CONTEXT]
        ]
        frame = int(start) + _REACH
        # A step of just one frame, or the parabola has misread a slip or a quick move.
        step = np.nanmedian(points[frame] - points[frame - 1], axis=0)
        is_one_step = length(step - jumps[start]) < sizes[start] / 2
        if is_common and is_sudden and is_one_step and not (length(others + jumps[start]) < sizes[start] / 2).any():
            after = center[frame, seen[frame]].mean(axis=0)
            bumps.append(Bump(frame, after - jumps[start], after))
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
