"""What the two stages with known 3D poses share: variations of those poses, and the loss against them."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from hpejax import losses, ops
from hpejax.models import Lifted
from hpejax.ops.randomness import choose, to_normal, uniforms
from hpejax.skeletons import Skeleton
from hpejax.skeletons.body_trees import ancestry
from hpejax.tasks.canonpose.networks import Networks

_CANONICAL_WEIGHT = 0.3  # Under 1, as the pose in the camera's axes is what is scored.


class SupervisedViews(NamedTuple):
    """Images of known poses, which may have any origin and scale."""

    keypoints: Float[Array, "B J 3"]
    in_camera: Float[Array, "B J 3"]
    canonical: Float[Array, "B J 3"]


def supervise(
    networks: Networks, variables: Mapping[str, PyTree], examples: SupervisedViews, flipped: Bool[Array, " B"]
) -> tuple[Lifted, dict[str, Array]]:
    """Lifts the examples, mirroring the `flipped` ones if the networks use flips. Gives the loss terms too."""
    if networks.flips:
        mirrored = SupervisedViews._make(ops.flip_points(points, networks.skeleton.mirror) for points in examples)
        examples = choose(flipped, mirrored, examples)
    lifted = networks.lift_once(variables, examples.keypoints)

    def distance(predicted: Array, target: Array) -> Array:
        target = ops.unit_radius(ops.center_points(target, root=networks.lifter.root))
        return jnp.mean(losses.joint_distance(predicted, target))

    return lifted, {
        "in_camera": distance(lifted.in_camera, examples.in_camera),
        "canonical": _CANONICAL_WEIGHT * distance(lifted.pose, examples.canonical),
    }


def vary_poses(
    key: PRNGKeyArray,
    poses: Float[Array, "B J 3"],
    skeleton: Skeleton,
    *,
    limb_swaps: float,
    bone_std: float | Float[np.ndarray, " J"],
    bone_bias: float | Float[np.ndarray, " J"] = 0.0,
) -> Float[Array, "B J 3"]:
    """Centred variations of canonical poses.

    Args:
        limb_swaps: the chance that a pose takes both arms from another row, and likewise both legs.
        bone_std, bone_bias: the standard deviation and mean of the log of the stretch of the bone that ends at
            each joint. Left and right stretch alike.
    """
    swap, stretch = uniforms(key, poses.shape[:1], (2, 1), (len(skeleton),))
    parents = np.array(skeleton.parents())
    joints = np.arange(len(skeleton))
    bones = poses - poses[:, np.where(parents < 0, joints, parents)]

    limbs = skeleton.extremities()
    for index, part in enumerate(("knee", "elbow")):
        members = np.isin(joints, limbs.get(f"left_{part}", []) + limbs.get(f"right_{part}", []))
        swapped = (swap[:, index] < limb_swaps) & members
        bones = jnp.where(swapped[..., None], jnp.roll(bones, 2 + index, axis=0), bones)

    bones *= jnp.exp(bone_bias + bone_std * to_normal(stretch))[:, np.minimum(joints, skeleton.mirror), None]
    return ops.center_points(jnp.einsum("jk,bka->bja", ancestry(skeleton.parents()), bones, precision="highest"))
