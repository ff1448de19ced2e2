"""Rotations, cameras, alignment and kinematics, over any leading axes."""

from hpejax.geometry.alignment import Similarity, align_scale, align_similarity, fit_similarity
from hpejax.geometry.cameras import look_at, project_pinhole, project_weak_perspective
from hpejax.geometry.kinematics import forward_kinematics
from hpejax.geometry.rotations import nearest_rotation, rodrigues, rotate, rotation_from_6d

__all__ = [
    "Similarity",
    "align_scale",
    "align_similarity",
    "fit_similarity",
    "forward_kinematics",
    "look_at",
    "nearest_rotation",
    "project_pinhole",
    "project_weak_perspective",
    "rodrigues",
    "rotate",
    "rotation_from_6d",
]
