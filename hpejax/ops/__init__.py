"""Preprocessing that runs on the device."""

from hpejax.ops.keypoints import center_points, flip_points, has_pose, normalize_keypoints, unit_radius
from hpejax.ops.sampling import sample, warp

__all__ = ["center_points", "flip_points", "has_pose", "normalize_keypoints", "sample", "unit_radius", "warp"]
