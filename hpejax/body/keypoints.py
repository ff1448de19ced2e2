"""The joints of a posed body under the names that motion files use."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax.body.model import Body
from hpejax.body.posing import forward
from hpejax.runtime import devices
from hpejax.skeletons import Skeleton
from hpejax.skeletons.body_trees import BODY_JOINTS, LANDMARKS

_FACE_AND_FEET = tuple(name for name in LANDMARKS if not name.endswith("_tip"))
_POSES_AT_ONCE = 256


def named_joints(
    body: Body,
    pose: Float[np.ndarray, "N J 3"],
    shape: Float[np.ndarray, "N S"],
    translation: Float[np.ndarray, "N 3"],
) -> tuple[Float[np.ndarray, "N K 3"], Skeleton]:
    """The 22 body joints of N poses, then the face, toes and heels if the body marks them; and their skeleton."""
    landmarks = tuple(name for name in body.extra_joint_names if name in _FACE_AND_FEET)
    without_mesh = body.select_vertices(())

    def joints(pose: Array, shape: Array, translation: Array) -> Array:
        posed = forward(without_mesh, pose, shape, translation=translation)
        return jnp.concatenate([posed.joints[:, :BODY_JOINTS], posed.extra_joints[:, : len(landmarks)]], axis=1)

    points = devices.map_rows(jax.jit(joints), pose, shape, translation, per_device=_POSES_AT_ONCE)
    return points, Skeleton.from_names(body.joint_names[:BODY_JOINTS] + landmarks)
