"""Metrics of 2D keypoints. A target that is not labelled is NaN, and so is its score: average with `nanmean`."""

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
    """1 for each limb whose ends are both off by at most half its true length. Unless `strict`, their mean counts."""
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
    """1 for each joint within `threshold` x `size` of the truth: PDJ for the torso's size, PCKh for the head's."""
    unknown = jnp.isnan(target).any(axis=-1) | jnp.isnan(size)[..., None]
    return jnp.where(unknown, jnp.nan, jnp.linalg.norm(predicted - target, axis=-1) <= threshold * size[..., None])
