"""Rotations, cameras, alignment and kinematics, over any leading axes."""

from hpejax.geometry.alignment import Similarity, align_scale, align_similarity, fit_similarity
from hpejax.geometry.cameras import look_at, project_pinhole, project_weak_perspective, unproject_pinhole
from hpejax.geometry.conversions import (
    axis_angle_from_quaternion,
    axis_angle_from_rotation,
    quaternion_from_axis_angle,
    quaternion_from_rotation,
    rodrigues,
    rotation_from_6d,
    rotation_from_quaternion,
    rotation_to_6d,
)
from hpejax.geometry.kinematics import forward_kinematics
from hpejax.geometry.rotations import nearest_rotation, rotate

__all__ = [
    "Similarity",
    "align_scale",
    "align_similarity",
    "axis_angle_from_quaternion",
    "axis_angle_from_rotation",
    "fit_similarity",
    "forward_kinematics",
    "look_at",
    "nearest_rotation",
    "project_pinhole",
    "project_weak_perspective",
    "quaternion_from_axis_angle",
    "quaternion_from_rotation",
    "rodrigues",
    "rotate",
    "rotation_from_6d",
    "rotation_from_quaternion",
    "rotation_to_6d",
    "unproject_pinhole",
]
