"""Metrics of 2D keypoints. Ground truth that is not labelled is NaN, and so is its score: average with `nanmean`."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import Scalar, array_function, limb_indices


@array_function
def pcp(
    predicted: Float[Array, "*batch J 2"],
    target: Float[Array, "*batch J 2"],
    limbs: tuple[tuple[int, int], ...],
    *,
    strict: bool = True,
) -> Float[Array, "*batch L"]:
    """Which limbs are correct, for the percentage of correct parts (PCP).

    Args:
        predicted, target: the estimate and the ground truth.
        limbs: the two joints of each.
        strict: both ends must be near enough. Otherwise the mean of their errors counts.

    Returns:
        1 for each limb whose ends are off by at most half its true length, else 0. Their mean is a fraction.
    """
    ends = limb_indices(limbs, target.shape[-2])
    errors = jnp.linalg.norm(predicted - target, axis=-1)[..., ends]
    length = jnp.linalg.norm(target[..., ends[:, 0], :] - target[..., ends[:, 1], :], axis=-1)
    return jnp.where(jnp.isnan(length), jnp.nan, (errors.max(-1) if strict else errors.mean(-1)) <= length / 2)


@array_function
def detected_joints(
    predicted: Float[Array, "*batch J 2"],
    target: Float[Array, "*batch J 2"],
    size: Float[Array, "*batch"],
    *,
    threshold: Scalar,
) -> Float[Array, "*batch J"]:
    """Which joints are correct, for PDJ and PCKh.

    Args:
        predicted, target: the estimate and the ground truth.
        size: of each person: the torso's for PDJ, the head's for PCKh.
        threshold: as a multiple of `size`.

    Returns:
        1 for each joint within that distance of the ground truth, else 0. Their mean is a fraction.
    """
    unknown = jnp.isnan(target).any(axis=-1) | jnp.isnan(size)[..., None]
    return jnp.where(unknown, jnp.nan, jnp.linalg.norm(predicted - target, axis=-1) <= threshold * size[..., None])
