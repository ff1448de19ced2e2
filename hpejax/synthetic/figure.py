"""A stick figure on the SMPL joint tree. Metres; y is up, z forward and x to the figure's left."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax import geometry, skeletons

# Each joint's parent and its place in the T-pose, from the open body's mean shape. Right mirrors left.
_TREE = {
    "pelvis": (None, (0.0, -0.23, 0.0)),
    "left_hip": ("pelvis", (0.105, -0.303, 0.021)),
    "right_hip": ("pelvis", (-0.105, -0.303, 0.021)),
    "spine1": ("pelvis", (0.0, -0.143, 0.006)),
    "left_knee": ("left_hip", (0.113, -0.708, 0.021)),
    "right_knee": ("right_hip", (-0.113, -0.708, 0.021)),
    "spine2": ("spine1", (0.0, -0.063, 0.006)),
    "left_ankle": ("left_knee", (0.105, -1.126, -0.004)),
    "right_ankle": ("right_knee", (-0.105, -1.126, -0.004)),
    "spine3": ("spine2", (0.0, 0.082, -0.003)),
    "left_foot": ("left_ankle", (0.117, -1.173, 0.13)),
    "right_foot": ("right_ankle", (-0.117, -1.173, 0.13)),
    "neck": ("spine3", (0.0, 0.26, 0.026)),
    "left_collar": ("spine3", (0.047, 0.191, 0.042)),
    "right_collar": ("spine3", (-0.047, 0.191, 0.042)),
    "head": ("neck", (0.0, 0.358, 0.062)),
    "left_shoulder": ("left_collar", (0.175, 0.192, 0.039)),
    "right_shoulder": ("right_collar", (-0.175, 0.192, 0.039)),
    "left_elbow": ("left_shoulder", (0.421, 0.192, 0.039)),
    "right_elbow": ("right_shoulder", (-0.421, 0.192, 0.039)),
    "left_wrist": ("left_elbow", (0.661, 0.192, 0.039)),
    "right_wrist": ("right_elbow", (-0.661, 0.192, 0.039)),
    "left_hand": ("left_wrist", (0.764, 0.192, 0.039)),
    "right_hand": ("right_wrist", (-0.764, 0.192, 0.039)),
}
_FROM_HEAD = {"nose": (0.0, 0.004, 0.118), "head": (0.0, 0.14, 0.0)}

SMPL_JOINTS = tuple(_TREE)
PARENTS = tuple(SMPL_JOINTS.index(parent) if parent else -1 for parent, _ in _TREE.values())
REST_JOINTS = np.array([place for _, place in _TREE.values()], np.float32)

SKELETON = skeletons.load("h36m17")


def pose_tree(poses: Float[np.ndarray, "*batch 24 3"]) -> tuple[Array, Array]:
    """The 24 joints' positions and world rotations, from axis-angle rotations relative to their parents."""
    return geometry.forward_kinematics(geometry.rodrigues(jnp.asarray(poses)), jnp.asarray(REST_JOINTS), PARENTS)


def figure_joints(
    poses: Float[np.ndarray, "*batch 24 3"], translation: Float[np.ndarray, "*batch 3"]
) -> Float[np.ndarray, "*batch 17 3"]:
    """The joints of `SKELETON` in the world."""
    positions, rotations = map(np.asarray, pose_tree(poses))
    head = SMPL_JOINTS.index("head")
    named = {name: positions[..., index, :] for index, name in enumerate(SMPL_JOINTS) if name != "pelvis"}
    named |= {name: named["head"] + rotations[..., head, :, :] @ offset for name, offset in _FROM_HEAD.items()}
    joints = np.stack(list(named.values()), axis=-2) + translation[..., None, :]
    return skeletons.map_joints(joints.astype(np.float32), skeletons.Skeleton.from_names(named), SKELETON)
