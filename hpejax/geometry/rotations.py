"""Rotation matrices, which act on column vectors, and their parametrisations."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function, safe_divide, safe_norm

# Below this squared angle the series are exact in float32, and the closed forms' derivatives cancel badly.
_SERIES_LIMIT = 1e-2


@array_function
def rodrigues(axis_angle: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3 3"]:
    """The rotation by |v| radians about v: I + sin(t)/t K + (1 - cos(t))/t^2 K^2, with K = [v]x, t = |v|.

    Values and gradients are right at v = 0.
    """
    squared = jnp.sum(axis_angle**2, axis=-1)[..., None, None]
    small = squared < _SERIES_LIMIT
    angle = jnp.sqrt(jnp.where(small, 1, squared))
    linear = jnp.where(small, 1 - squared / 6 + squared**2 / 120 - squared**3 / 5040, jnp.sin(angle) / angle)
    quadratic = jnp.where(
        small,
        1 / 2 - squared / 24 + squared**2 / 720 - squared**3 / 40320,
        2 * (jnp.sin(angle / 2) / angle) ** 2,
    )
    identity = jnp.eye(3, dtype=axis_angle.dtype)
    cross = jnp.cross(identity, axis_angle[..., None, :])
    outer = axis_angle[..., :, None] * axis_angle[..., None, :]
    return identity + linear * cross + quadratic * (outer - squared * identity)


@array_function
def rotation_from_6d(columns: Float[Array, "*batch 6"]) -> Float[Array, "*batch 3 3"]:
    """The rotation whose first two columns are these two, made orthonormal by Gram-Schmidt (Zhou et al. 2019)."""
    first = _unit(columns[..., :3])
    second = columns[..., 3:]
    second = _unit(second - first * jnp.sum(first * second, axis=-1, keepdims=True))
    return jnp.stack([first, second, jnp.cross(first, second)], axis=-1)


@array_function
def nearest_rotation(matrix: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 3 3"]:
    """The rotation closest to a matrix in the Frobenius norm; never a reflection.

    Its quaternion is the top eigenvector of Horn's 4 x 4 matrix, found by repeated squaring. An SVD would have
    no gradient at equal singular values, and jaxlib's batched LAPACK calls can deadlock on several CPU devices.
    """
    matrix = safe_divide(matrix, safe_norm(matrix.reshape(*matrix.shape[:-2], 9))[..., None, None])
    trace = jnp.trace(matrix, axis1=-2, axis2=-1)[..., None, None]
    skew = (matrix - matrix.mT)[..., [2, 0, 1], [1, 2, 0]][..., None]
    horn = jnp.block([[trace, skew.mT], [skew, matrix + matrix.mT - trace * jnp.eye(3)]])

    def square(_: int, power: Array) -> Array:
        power = power @ power
        return power / jnp.trace(power, axis1=-2, axis2=-1)[..., None, None]

    # The shift makes every eigenvalue positive. What remains is q q^T, whose largest row is the most exact.
    projector = jax.lax.fori_loop(0, 20, square, horn + 2 * jnp.eye(4))
    largest = jnp.argmax(jnp.diagonal(projector, axis1=-2, axis2=-1), axis=-1)
    quaternion = _unit(jnp.take_along_axis(projector, largest[..., None, None], axis=-2))
    scalar, vector = quaternion[..., :1], quaternion[..., 1:]
    return (2 * scalar**2 - 1) * jnp.eye(3) + 2 * vector.mT * vector + 2 * scalar * jnp.cross(jnp.eye(3), vector)


@array_function
def rotate(rotation: Float[Array, "*#batch 3 3"], points: Float[Array, "*#batch J 3"]) -> Float[Array, "... J 3"]:
    """Turns each set of points by its rotation. Leading axes broadcast."""
    # Three multiply-adds fuse with their neighbours; a batch of 3 x 3 products does not.
    x, y, z = (rotation[..., None, :, axis] * points[..., axis, None] for axis in range(3))
    return x + y + z


def _unit(vectors: Float[Array, "*batch D"]) -> Float[Array, "*batch D"]:
    return safe_divide(vectors, safe_norm(vectors)[..., None])
