"""Rotation matrices, which act on column vectors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function, safe_unit
from hpejax.geometry.conversions import horn_matrix, quaternion_from_outer_product, rotation_from_quaternion

_SQUARINGS = 20  # The power 2^20 separates eigenvalues as close as float32 can tell apart.


@array_function
def rotate(rotation: Float[Array, "*#batch 3 3"], points: Float[Array, "*#batch J 3"]) -> Float[Array, "... J 3"]:
    """Rotates each set of points about the origin.

    Args:
        rotation: one matrix for each set. Leading axes broadcast against those of `points`.
        points: one point in each row.

    Returns:
        rotation @ point, for each point.
    """
    # Three multiply-adds fuse with their neighbours; a batch of 3 x 3 products does not.
    x, y, z = (rotation[..., None, :, axis] * points[..., axis, None] for axis in range(3))
    return x + y + z


@array_function
def nearest_rotation(matrix: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 3 3"]:
    """The rotation closest to a matrix in the Frobenius norm.

    Its quaternion is the top eigenvector of Horn's 4 x 4 matrix, found by repeated squaring. An SVD would have
    no gradient at equal singular values, and jaxlib's batched LAPACK calls can deadlock on several CPU devices.

    Args:
        matrix: of any scale. Zeros give the identity.

    Returns:
        Matrices of determinant 1, so never a reflection.

    References:
        Horn, Closed-form solution of absolute orientation using unit quaternions, 1987.
    """
    matrix = safe_unit(matrix.reshape(*matrix.shape[:-2], 9)).reshape(matrix.shape)
    matrix = jnp.where(jnp.all(matrix == 0, axis=(-2, -1), keepdims=True), jnp.eye(3) / 2, matrix)

    def square(_: int, power: Array) -> Array:
        power = power @ power
        return power / jnp.trace(power, axis1=-2, axis2=-1)[..., None, None]

    # The shift makes every eigenvalue positive, so that what remains is q q^T.
    projector = jax.lax.fori_loop(0, _SQUARINGS, square, horn_matrix(matrix) + 2 * jnp.eye(4))
    return rotation_from_quaternion(quaternion_from_outer_product(projector))
