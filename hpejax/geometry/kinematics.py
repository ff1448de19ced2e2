"""Kinematic trees."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax.arrays import array_function
from hpejax.geometry.rotations import rotate


@array_function
def forward_kinematics(
    rotations: Float[Array, "*#batch J 3 3"], rest_joints: Float[Array, "*#batch J 3"], parents: tuple[int, ...]
) -> tuple[Float[Array, "... J 3"], Float[Array, "... J 3 3"]]:
    """Poses a kinematic tree, as SMPL does.

    Args:
        rotations: each joint's, relative to its parent. Joint 0 is the root, and rotates about its rest position.
        rest_joints: the positions when every rotation is the identity.
        parents: each joint's parent, which comes before it. The root's entry is ignored.

    Returns:
        The joints' positions, and their rotations in the world.

    Example:
        >>> quarter = jnp.array([[0.0, -1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]])
        >>> rest = jnp.array([[0.0, 0.0, 0.0], [1.0, 0.0, 0.0]])
        >>> positions, _ = forward_kinematics(jnp.stack([quarter, jnp.eye(3)]), rest, (-1, 0))
        >>> positions[1].tolist()
        [0.0, 1.0, 0.0]
    """
    count = rest_joints.shape[-2]
    if len(parents) != count or any(not 0 <= parents[joint] < joint for joint in range(1, count)):
        raise ValueError(f"forward_kinematics: `parents` must name an earlier joint for each of {count} joints")
    rotations, rest_joints = jnp.broadcast_arrays(rotations, rest_joints[..., None])
    ancestors = np.array([-1, *parents[1:]])
    rest_joints = rest_joints[..., 0]
    offsets = rest_joints - jnp.where(ancestors[:, None] < 0, 0, rest_joints[..., ancestors, :])
    # Each pass doubles the stretch of chain that a joint's transform covers: four passes for a whole body.
    while (unfinished := ancestors >= 0).any():
        above = jnp.where(unfinished[:, None, None], rotations[..., ancestors, :, :], jnp.eye(3))
        origin = jnp.where(unfinished[:, None], offsets[..., ancestors, :], 0)
        rotations = above @ rotations
        offsets = origin + rotate(above, offsets[..., None, :])[..., 0, :]
        ancestors = np.where(unfinished, ancestors[ancestors], -1)
    return offsets, rotations
