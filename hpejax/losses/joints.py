"""Losses on joint positions.

The `target` is the ground truth. One of weight 0 is left out, and may be NaN.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function, limb_indices, safe_divide, safe_norm, weighted_mean


@array_function
def joint_distance(
    predicted: Float[Array, "*batch J D"],
    target: Float[Array, "*batch J D"],
    *,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Float[Array, "*batch"]:
    """The mean Euclidean distance between joints: MPJPE as a loss. Its gradient is 0 at equality.

    Args:
        predicted, target: the estimate and the ground truth, in one unit.
        weights: of each joint; by default 1.

    Returns:
        The weighted mean over the joints of |predicted - target|; 0 if every weight is 0.

    Example:
        >>> target = jnp.array([[3.0, 4.0], [jnp.nan, jnp.nan]])
        >>> float(joint_distance(jnp.zeros((2, 2)), target, weights=jnp.array([1.0, 0.0])))
        5.0
    """
    return _masked_mean(safe_norm, predicted, target, weights)


@array_function
def joint_squared_distance(
    predicted: Float[Array, "*batch J D"],
    target: Float[Array, "*batch J D"],
    *,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Float[Array, "*batch"]:
    """The L2 loss, without a factor of 1/2. It takes the arguments of `joint_distance`.

    Returns:
        The weighted mean over the joints of |predicted - target|^2.
    """
    return _masked_mean(lambda difference: jnp.sum(difference**2, axis=-1), predicted, target, weights)


@array_function
def joint_l1(
    predicted: Float[Array, "*batch J D"],
    target: Float[Array, "*batch J D"],
    *,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Float[Array, "*batch"]:
    """The L1 loss. It takes the arguments of `joint_distance`, and its gradient is 0 at equality.

    Returns:
        The weighted mean over the joints of the absolute differences, summed over the coordinates.
    """
    return _masked_mean(lambda difference: jnp.sum(jnp.sign(difference) * difference, -1), predicted, target, weights)


@array_function
def residual_log_likelihood(
    errors: Float[Array, "*batch J D"],
    scale: Float[Array, "*batch J D"],
    *,
    log_density: Float[Array, "*batch J"] | None = None,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Float[Array, "*batch"]:
    """The residual log-likelihood estimation (RLE) loss.

    Each coordinate adds log(2 scale) + |error| / scale, which is a Laplace likelihood. MMPose counts the flow's
    density twice, which inflates the scale; here the scale stays the error to expect.

    Args:
        errors: the differences between the estimate and the ground truth.
        scale: the predicted size of each error, above 0.
        log_density: of errors / scale under a learned flow. If given, the flow's likelihood is added.
        weights: of each joint; by default 1.

    Returns:
        The weighted mean over the joints of the negative log-likelihood. It can be negative.

    References:
        Li et al., Human Pose Regression with Residual Log-likelihood Estimation, ICCV 2021.
    """
    weights = jnp.ones(errors.shape[:-1]) if weights is None else weights
    terms = jnp.log(2 * scale) + jnp.abs(jnp.where(weights[..., None] == 0, 0, errors)) / scale
    if log_density is not None:
        terms += jnp.log(scale) - log_density[..., None] / errors.shape[-1]
    return weighted_mean(functools.reduce(jnp.add, jnp.unstack(terms, axis=-1)), weights, axis=-1)  # `sum` fuses less.


def _masked_mean(size: Callable[[Array], Array], predicted: Array, target: Array, weights: Array | None) -> Array:
    weights = jnp.ones(target.shape[:-1]) if weights is None else weights
    return weighted_mean(size(jnp.where(weights[..., None] == 0, 0, predicted - target)), weights, axis=-1)


@array_function
def bone_length_error(
    poses: Float[Array, "*batch J 3"], lengths: Float[Array, "*#batch L"], limbs: tuple[tuple[int, int], ...]
) -> Float[Array, "*batch"]:
    """How far a pose's proportions are from known ones, whatever its size.

    Args:
        lengths: the expected length of each limb, in any unit.
        limbs: the two joints of each.

    Returns:
        The mean squared difference between the pose's limb lengths and `lengths`, each scaled to mean 1.
    """
    if len(limbs) != lengths.shape[-1]:
        raise ValueError(f"bone_length_error: `lengths` must hold one value for each of the {len(limbs)} limbs")
    starts, ends = limb_indices(limbs, poses.shape[-2]).T
    measured = safe_norm(poses[..., ends, :] - poses[..., starts, :])
    measured, lengths = (safe_divide(x, jnp.mean(x, axis=-1, keepdims=True)) for x in (measured, lengths))
    return jnp.mean((measured - lengths) ** 2, axis=-1)
