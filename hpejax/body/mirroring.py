"""A body's pose in a mirror."""

import numpy as np
from jaxtyping import Array, Float

from hpejax.skeletons.body_trees import BodyTree


def mirror_pose(pose: Float[Array, "*batch J 3"], tree: BodyTree) -> Float[Array, "*batch J 3"]:
    """The axis-angles of the body reflected in the plane x = 0: the sides swap, and rotations about y and z reverse."""
    return pose[..., tree.mirror, :] * np.array([1, -1, -1], np.float32)
