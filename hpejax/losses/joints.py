"""Losses on joint positions. A target of weight 0 is left out, and may be NaN."""

from collections.abc import Callable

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
    """The weighted mean over the joints of |predicted - target|."""
    return _masked_mean(safe_norm, predicted, target, weights)


@array_function
def joint_squared_distance(
    predicted: Float[Array, "*batch J D"],
    target: Float[Array, "*batch J D"],
    *,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Float[Array, "*batch"]:
    """The weighted mean over the joints of |predicted - target|^2."""
    return _masked_mean(lambda difference: jnp.sum(difference**2, axis=-1), predicted, target, weights)


@array_function
def joint_l1(
    predicted: Float[Array, "*batch J D"],
    target: Float[Array, "*batch J D"],
    *,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Float[Array, "*batch"]:
    """The weighted mean over the joints of the summed absolute differences. Its gradient is 0 at equality."""
    return _masked_mean(lambda difference: jnp.sum(jnp.sign(difference) * difference, -1), predicted, target, weights)


def _masked_mean(size: Callable[[Array], Array], predicted: Array, target: Array, weights: Array | None) -> Array:
    weights = jnp.ones(target.shape[:-1]) if weights is None else weights
    return weighted_mean(size(jnp.where(weights[..., None] > 0, predicted - target, 0)), weights, axis=-1)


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
