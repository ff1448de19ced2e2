"""Least-squares alignment of point sets. Nothing here reflects."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function, safe_divide, weighted_mean
from hpejax.geometry.rotations import nearest_rotation, rotate


class Similarity(NamedTuple):
    """The map x -> scale * rotation @ x + translation."""

    scale: Float[Array, "*batch"]
    rotation: Float[Array, "*batch 3 3"]
    translation: Float[Array, "*batch 3"]

    def apply(self, points: Float[Array, "*batch J 3"]) -> Float[Array, "*batch J 3"]:
        return self.scale[..., None, None] * rotate(self.rotation, points) + self.translation[..., None, :]


@array_function
def fit_similarity(
    source: Float[Array, "*batch J 3"],
    target: Float[Array, "*batch J 3"],
    *,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Similarity:
    """The similarity transform that brings `source` closest to `target`: Procrustes analysis.

    Args:
        source, target: corresponding points.
        weights: of each point's squared residual. Points of weight 0 may be NaN.

    Returns:
        The scale, rotation and translation. The rotation is never a reflection.

    References:
        Umeyama, Least-squares estimation of transformation parameters between two point patterns, 1991.

    Example:
        >>> source = jnp.eye(3)
        >>> round(float(fit_similarity(source, 2 * source + 5).scale), 3)
        2.0
    """
    weight = _column(weights, source)
    source_center = weighted_mean(source, weight, axis=-2, keepdims=True)
    target_center = weighted_mean(target, weight, axis=-2, keepdims=True)
    source = jnp.where(weight > 0, source - source_center, 0)
    target = jnp.where(weight > 0, target - target_center, 0)
    rotation = nearest_rotation((weight * target).mT @ source)
    scale = _best_scale(rotate(rotation, source), target, weight)
    translation = target_center - scale * rotate(rotation, source_center)
    return Similarity(scale[..., 0, 0], rotation, translation[..., 0, :])


@array_function
def align_similarity(
    source: Float[Array, "*batch J 3"],
    target: Float[Array, "*batch J 3"],
    *,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Float[Array, "*batch J 3"]:
    """Procrustes alignment, as in PA-MPJPE. It takes the arguments of `fit_similarity`.

    Returns:
        `source`, scaled, rotated and translated onto `target`.
    """
    return fit_similarity(source, target, weights=weights).apply(source)


@array_function
def align_scale(
    source: Float[Array, "*batch J 3"],
    target: Float[Array, "*batch J 3"],
    *,
    weights: Float[Array, "*#batch J"] | None = None,
) -> Float[Array, "*batch J 3"]:
    """Alignment by scale alone, as in N-MPJPE. It takes the arguments of `fit_similarity`.

    Returns:
        `source`, scaled about the origin to lie closest to `target`. A negative scale would reflect: it stops at 0.
    """
    return source * jnp.maximum(_best_scale(source, target, _column(weights, source)), 0)


def _column(weights: Array | None, points: Array) -> Float[Array, "*batch J 1"]:
    return jnp.ones_like(points[..., :1]) if weights is None else weights[..., None]


def _best_scale(source: Array, target: Array, weight: Array) -> Float[Array, "*batch 1 1"]:
    source = jnp.where(weight > 0, source, 0)
    target = jnp.where(weight > 0, target, 0)
    overlap = jnp.sum(weight * source * target, axis=(-2, -1), keepdims=True)
    return safe_divide(overlap, jnp.sum(weight * source**2, axis=(-2, -1), keepdims=True))
