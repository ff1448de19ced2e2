"""Named joints, limbs, mirror pairs, and maps between skeletons."""

from hpejax.skeletons.catalog import NAMES, load
from hpejax.skeletons.mapping import has_shared_joints, map_joints, map_keypoints, require_shared_joints
from hpejax.skeletons.size import stature
from hpejax.skeletons.skeleton import Skeleton

__all__ = [
    "NAMES",
    "Skeleton",
    "has_shared_joints",
    "load",
    "map_joints",
    "map_keypoints",
    "require_shared_joints",
    "stature",
]
