"""Jitted losses over any leading axes. Results are not reduced over those axes."""

from hpejax.losses.joints import bone_length_error, joint_distance
from hpejax.losses.reprojection import camera_mixed_reprojection, reprojection, view_mixed_reprojection

__all__ = [
    "bone_length_error",
    "camera_mixed_reprojection",
    "joint_distance",
    "reprojection",
    "view_mixed_reprojection",
]
