"""Distances between rotations.

The common arccos of the trace has an infinite derivative at 0 and pi, and in float32 cannot see angles under 0.02
degrees. These take the angle from its sine and cosine together.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function, safe_sqrt

_SERIES_LIMIT = 1e-4  # Below this squared sine, three terms of the series are exact in float32.


@array_function
def so3_geodesic(predicted: Float[Array, "*batch 3 3"], target: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch"]:
    """The geodesic distance on SO(3). Its gradient is 0 at exactly 0 and pi.

    Args:
        predicted, target: rotation matrices: the estimate and the ground truth.

    Returns:
        The angle of the rotation from one to the other, from 0 to pi radians.

    Example:
        >>> quarter = jnp.array([[0.0, -1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]])
        >>> round(float(so3_geodesic(quarter, jnp.eye(3))), 4)
        1.5708
    """
    squared_sine, cosine = _squared_sine_and_cosine(predicted, target)
    return jnp.arctan2(safe_sqrt(squared_sine), cosine)


@array_function
def so3_geodesic_squared(
    predicted: Float[Array, "*batch 3 3"], target: Float[Array, "*batch 3 3"]
) -> Float[Array, "*batch"]:
    """The square of `so3_geodesic`. It is smooth at equal rotations, second derivatives included.

    Returns:
        The squared angle between the two rotation matrices, in radians squared.
    """
    squared_sine, cosine = _squared_sine_and_cosine(predicted, target)
    small = (squared_sine < _SERIES_LIMIT) & (cosine > 0.5)
    squared_tangent = squared_sine / jnp.where(small, cosine, 1) ** 2
    series = squared_tangent * (1 - 2 * squared_tangent / 3 + 23 * squared_tangent**2 / 45)
    return jnp.where(small, series, jnp.arctan2(safe_sqrt(squared_sine), cosine) ** 2)


def _squared_sine_and_cosine(predicted: Array, target: Array) -> tuple[Array, Array]:
    # A row's cross product with itself adds nothing but rounding, which the difference leaves out.
    axis = jnp.sum(jnp.cross(target, predicted - target), axis=-2) / 2
    return jnp.sum(axis**2, axis=-1), (jnp.sum(predicted * target, axis=(-2, -1)) - 1) / 2
