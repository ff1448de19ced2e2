"""A simulated 2D keypoint detector."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from hpejax import geometry
from hpejax.ops.randomness import to_normal, uniforms
from hpejax.skeletons import Skeleton

FOCAL_PIXELS = 1200.0
CENTER_PIXELS = (960.0, 540.0)


class DetectorNoise(NamedTuple):
    """How a detector errs.

    Attributes:
        spread: the median deviation of a joint along each image axis, in metres at the person. Some joints
            are several times worse, and their confidence tends to say so.
        missing: the share of joints that are not found.
        swapped: the share of views with left and right legs exchanged, and likewise arms.
    """

    spread: float | Float[Array, "*#batch 1"] = 0.012
    missing: float | Float[Array, "*#batch #J"] = 0.01
    swapped: float = 0.01


def detect(
    key: PRNGKeyArray, joints: Float[Array, "*batch J 3"], skeleton: Skeleton, noise: DetectorNoise
) -> Float[Array, "*batch J 3"]:
    """Pixels and confidence for joints in a camera's axes, in metres."""
    count, swaps = len(skeleton), skeleton.side_swaps()
    hardness, error, doubt, lost, swapped = uniforms(
        key, joints.shape[:-2], (count,), (count, 2), (count,), (count,), (len(swaps), 1, 1)
    )
    difficulty = jnp.exp(0.55 * to_normal(hardness))
    displaced = joints.at[..., :2].add((noise.spread * difficulty)[..., None] * to_normal(error))
    pixels = geometry.project_pinhole(displaced, jnp.array(FOCAL_PIXELS), jnp.array(CENTER_PIXELS))
    confidence = jnp.clip(jnp.exp(-0.18 * difficulty) * (1 + 0.1 * to_normal(doubt)), 0.05, 1)
    keypoints = jnp.concatenate([pixels, confidence[..., None]], axis=-1)
    for index, order in enumerate(swaps):
        keypoints = jnp.where(swapped[..., index, :, :] < noise.swapped, keypoints[..., list(order), :], keypoints)
    return jnp.where((lost < noise.missing)[..., None], 0, keypoints)
