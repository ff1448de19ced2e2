"""The open body's mean shape as a stick figure. Metres; y is up, z forward and x to the figure's left."""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpejax import body, skeletons
from hpejax.skeletons.body_trees import SMPL

SKELETON = skeletons.load("h36m17")

_FROM_HEAD = {"nose": (0.0, 0.004, 0.118), "head": (0.0, 0.14, 0.0)}


@functools.cache
def _bones() -> body.Body:
    return body.load("open_smpl_lowpoly").select_vertices([])


def pose_figure(poses: Float[np.ndarray, "*batch 24 3"]) -> body.Posed:
    """The figure's joints and their orientations, for poses in axis-angle."""
    return body.forward(_bones(), jnp.asarray(poses), jnp.zeros(0))


def figure_joints(
    poses: Float[np.ndarray, "*batch 24 3"], translation: Float[np.ndarray, "*batch 3"]
) -> Float[np.ndarray, "*batch 17 3"]:
    """The joints of `SKELETON` in the world."""
    posed = pose_figure(poses)
    positions = np.asarray(posed.joints)
    rotations = np.asarray(posed.orientations)
    head = SMPL.joints.index("head")
    named = {name: positions[..., index, :] for index, name in enumerate(SMPL.joints) if name != "pelvis"}
    named |= {name: named["head"] + rotations[..., head, :, :] @ offset for name, offset in _FROM_HEAD.items()}
    joints = np.stack(list(named.values()), axis=-2) + translation[..., None, :]
    return skeletons.map_joints(joints.astype(np.float32), skeletons.Skeleton.from_names(named), SKELETON)
