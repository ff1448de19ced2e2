"""A simulated 2D keypoint detector."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from hpejax import geometry
from hpejax.ops.randomness import to_normal, uniforms
from hpejax.skeletons import Skeleton

FOCAL_PIXELS = 1200.0
CENTER_PIXELS = (960.0, 540.0)

# Each joint has a log-normal difficulty, which scales its error and lowers its confidence.
_LOG_DIFFICULTY_STD = 0.55
_CONFIDENCE_DECAY = 0.18
_CONFIDENCE_STD = 0.1
_MIN_CONFIDENCE = 0.05  # Above 0, which means missing.


class DetectorNoise(NamedTuple):
    """How a detector errs.

    Attributes:
        std: the median joint's standard deviation along each image axis, in metres at the person. Some joints
            are several times worse, and their confidence tends to say so.
        missing: the share of joints that are not found.
        swapped: the share of views with left and right legs exchanged, and likewise arms.
    """

    std: float | Float[Array, "*#batch 1"] = 0.012
    missing: float | Float[Array, "*#batch #J"] = 0.01
    swapped: float = 0.01


def detect(
    key: PRNGKeyArray, joints: Float[Array, "*batch J 3"], skeleton: Skeleton, noise: DetectorNoise
) -> Float[Array, "*batch J 3"]:
    """Pixels and confidence for joints in a camera's axes, in metres."""
    count = len(skeleton)
    swaps = skeleton.side_swaps()
    hardness, error, doubt, lost, swapped = uniforms(
        key, joints.shape[:-2], (count,), (count, 2), (count,), (count,), (len(swaps), 1, 1)
    )
    difficulty = jnp.exp(_LOG_DIFFICULTY_STD * to_normal(hardness))
    displaced = joints.at[..., :2].add((noise.std * difficulty)[..., None] * to_normal(error))
    pixels = geometry.project_pinhole(displaced, jnp.array(FOCAL_PIXELS), jnp.array(CENTER_PIXELS))
    confidence = jnp.exp(-_CONFIDENCE_DECAY * difficulty) * (1 + _CONFIDENCE_STD * to_normal(doubt))
    confidence = jnp.clip(confidence, _MIN_CONFIDENCE, 1)
    keypoints = jnp.concatenate([pixels, confidence[..., None]], axis=-1)
    for index, order in enumerate(swaps):
        keypoints = jnp.where(swapped[..., index, :, :] < noise.swapped, keypoints[..., list(order), :], keypoints)
    return jnp.where((lost < noise.missing)[..., None], 0, keypoints)
