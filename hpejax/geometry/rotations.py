"""Rotation matrices, which act on column vectors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function, safe_unit
from hpejax.geometry.conversions import horn_matrix, quaternion_from_outer_product, rotation_from_quaternion


@array_function
def rotate(rotation: Float[Array, "*#batch 3 3"], points: Float[Array, "*#batch J 3"]) -> Float[Array, "... J 3"]:
    """Turns each set of points by its rotation. Leading axes broadcast."""
    # Three multiply-adds fuse with their neighbours; a batch of 3 x 3 products does not.
    x, y, z = (rotation[..., None, :, axis] * points[..., axis, None] for axis in range(3))
    return x + y + z


@array_function
def nearest_rotation(matrix: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 3 3"]:
    """The rotation closest to a matrix in the Frobenius norm; never a reflection.

    Its quaternion is the top eigenvector of Horn's 4 x 4 matrix, found by repeated squaring. An SVD would have
    no gradient at equal singular values, and jaxlib's batched LAPACK calls can deadlock on several CPU devices.
    """
    matrix = safe_unit(matrix.reshape(*matrix.shape[:-2], 9)).reshape(matrix.shape)
    matrix = jnp.where(jnp.all(matrix == 0, axis=(-2, -1), keepdims=True), jnp.eye(3) / 2, matrix)

    def square(_: int, power: Array) -> Array:
        power = power @ power
        return power / jnp.trace(power, axis1=-2, axis2=-1)[..., None, None]

    # The shift makes every eigenvalue positive, so that what remains is q q^T.
    projector = jax.lax.fori_loop(0, 20, square, horn_matrix(matrix) + 2 * jnp.eye(4))
    return rotation_from_quaternion(quaternion_from_outer_product(projector))
