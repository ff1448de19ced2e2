"""Losses on joint positions."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function, safe_divide, safe_norm, weighted_mean


@array_function
def joint_distance(
    predicted: Float[Array, "*batch J D"],
    target: Float[Array, "*batch J D"],
    *,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Float[Array, "*batch"]:
    """The weighted mean Euclidean distance over the joints. Targets of weight 0 may be NaN."""
    weights = jnp.ones(target.shape[:-1]) if weights is None else weights
    difference = jnp.where(weights[..., None] > 0, predicted - target, 0)
    return weighted_mean(safe_norm(difference), weights, axis=-1)


@array_function
def bone_length_error(
    poses: Float[Array, "*batch J 3"], lengths: Float[Array, "*#batch L"], limbs: tuple[tuple[int, int], ...]
) -> Float[Array, "*batch"]:
    """The mean squared difference between the poses' limb lengths and `lengths`, each scaled to mean 1."""
    if len(limbs) != lengths.shape[-1]:
        raise ValueError(f"bone_length_error: `lengths` must hold one value for each of the {len(limbs)} limbs")
    starts, ends = jnp.array(limbs).T
    measured = safe_norm(poses[..., ends, :] - poses[..., starts, :])
    measured, lengths = (safe_divide(x, jnp.mean(x, axis=-1, keepdims=True)) for x in (measured, lengths))
    return jnp.mean((measured - lengths) ** 2, axis=-1)
