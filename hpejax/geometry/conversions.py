"""Between rotation matrices, axis-angle vectors, 6D columns and quaternions.

Quaternions are (x, y, z, w), as in SciPy, and need not have unit length on the way in.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function, safe_unit

# Below this squared angle the series are exact in float32, and the closed forms' derivatives cancel badly.
_SERIES_LIMIT = 1e-2
# Below these, float32 has lost a column's direction, or its angle from the other column.
_MIN_COLUMN_NORM = 1e-9
_MIN_SINE = 1e-6


@array_function
def rodrigues(axis_angle: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3 3"]:
    """The rotation matrix of an axis-angle vector: the exponential map of SO(3).

    Rodrigues' formula, I + sin(t)/t K + (1 - cos(t))/t^2 K^2 with K = [v]x and t = |v|. A series near 0 keeps the
    derivatives exact there.

    Args:
        axis_angle: the axis, scaled by the right-handed angle in radians.

    Returns:
        Matrices that act on column vectors.

    Example:
        >>> quarter = rodrigues(jnp.array([0.0, 0.0, jnp.pi / 2]))
        >>> quarter.round().astype(int).tolist()
        [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    """
    squared = jnp.sum(axis_angle**2, axis=-1)[..., None, None]
    identity = jnp.eye(3, dtype=axis_angle.dtype)
    cross = jnp.cross(identity, axis_angle[..., None, :])
    outer = axis_angle[..., :, None] * axis_angle[..., None, :]
    return identity + _sinc(squared) * cross + _sinc(squared / 4) ** 2 / 2 * (outer - squared * identity)


@array_function
def axis_angle_from_rotation(rotation: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 3"]:
    """The inverse of `rodrigues`: the logarithm map of SO(3).

    Args:
        rotation: orthonormal matrices. Pass others through `nearest_rotation` first.

    Returns:
        The axis, scaled by an angle from 0 to pi radians.
    """
    return axis_angle_from_quaternion(quaternion_from_rotation(rotation))


@array_function
def rotation_from_6d(columns: Float[Array, "*batch 6"]) -> Float[Array, "*batch 3 3"]:
    """The rotation matrix of the continuous 6D representation, by Gram-Schmidt.

    A column that gives no direction has a unit vector added. So zeros give the identity, with a gradient that a
    zero-initialised layer can learn from.

    Args:
        columns: the first column, then the second, of any length. PyTorch3D takes rows instead.

    Returns:
        Matrices whose third column is the cross product of the other two.

    References:
        Zhou et al., On the Continuity of Rotation Representations in Neural Networks, CVPR 2019.

    Example:
        >>> rotation_from_6d(jnp.array([0.0, 2.0, 0.0, -3.0, 1.0, 0.0])).round().astype(int).tolist()
        [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    """

    def is_short(vector: Array, limit: Array | float) -> Array:
        return jnp.sum(vector**2, axis=-1, keepdims=True) <= limit

    def across_first(vector: Array) -> Array:
        return vector - first * jnp.sum(first * vector, axis=-1, keepdims=True)

    x_axis, y_axis, z_axis = jnp.eye(3, dtype=columns.dtype)
    first = columns[..., :3]
    given = columns[..., 3:]
    first = safe_unit(first + is_short(first, _MIN_COLUMN_NORM**2) * x_axis)
    second = across_first(given)
    limit = _MIN_SINE**2 * jnp.sum(given**2, axis=-1, keepdims=True) + _MIN_COLUMN_NORM**2
    spare_axis = jnp.where(jnp.abs(first[..., 1:2]) < 0.9, y_axis, z_axis)
    # The second pass also removes what rounding left of `first`, where the columns are nearly parallel.
    second = safe_unit(across_first(second + is_short(second, limit) * spare_axis))
    return jnp.stack([first, second, jnp.cross(first, second)], axis=-1)


@array_function
def rotation_to_6d(rotation: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 6"]:
    """The inverse of `rotation_from_6d`.

    Returns:
        Each matrix's first column, then its second.
    """
    return jnp.concatenate([rotation[..., 0], rotation[..., 1]], axis=-1)


@array_function
def rotation_from_quaternion(quaternion: Float[Array, "*batch 4"]) -> Float[Array, "*batch 3 3"]:
    """The rotation matrix of a quaternion: I + 2 w K + 2 K^2, with K = [(x, y, z)]x.

    Args:
        quaternion: (x, y, z, w), of any length. Zeros count as the identity.

    Returns:
        Matrices that act on column vectors.
    """
    unit = _unit_quaternion(quaternion)[..., None, :]
    vector = unit[..., :3]
    scalar = unit[..., 3:]
    identity = jnp.eye(3, dtype=unit.dtype)
    squared = jnp.sum(vector**2, axis=-1, keepdims=True)
    return identity + 2 * (scalar * jnp.cross(identity, vector) + vector.mT * vector - squared * identity)


@array_function
def quaternion_from_rotation(rotation: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 4"]:
    """The inverse of `rotation_from_quaternion`.

    Returns:
        The unit quaternion (x, y, z, w) with w >= 0.
    """
    return quaternion_from_outer_product(horn_matrix(rotation) + jnp.eye(4, dtype=rotation.dtype))


@array_function
def quaternion_from_axis_angle(axis_angle: Float[Array, "*batch 3"]) -> Float[Array, "*batch 4"]:
    """The quaternion of an axis-angle vector v, in radians.

    Returns:
        (sin(t/2) v / t, cos(t/2)), with t = |v|. Its w is negative for angles between pi and 3 pi.
    """
    squared = jnp.sum(axis_angle**2, axis=-1, keepdims=True)
    cosine = 1 - squared / 8 * _sinc(squared / 16) ** 2
    return jnp.concatenate([axis_angle / 2 * _sinc(squared / 4), cosine], axis=-1)


@array_function
def axis_angle_from_quaternion(quaternion: Float[Array, "*batch 4"]) -> Float[Array, "*batch 3"]:
    """The inverse of `quaternion_from_axis_angle`.

    Args:
        quaternion: (x, y, z, w), of any length.

    Returns:
        The axis, scaled by an angle from 0 to pi radians.
    """
    unit = _unit_quaternion(jnp.where(quaternion[..., 3:] < 0, -quaternion, quaternion))
    vector = unit[..., :3]
    scalar = unit[..., 3:]
    squared = jnp.sum(vector**2, axis=-1, keepdims=True)
    small = squared < _SERIES_LIMIT
    sine = jnp.sqrt(jnp.where(small, 1, squared))
    series = 1 + squared / 6 + 3 * squared**2 / 40 + 5 * squared**3 / 112 + 35 * squared**4 / 1152
    return 2 * vector * jnp.where(small, series, jnp.arctan2(sine, scalar) / sine)


def horn_matrix(matrix: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 4 4"]:
    """N, for which q^T N q is the inner product of `matrix` and q's rotation. For that rotation it is 4 q q^T - I."""
    trace = jnp.trace(matrix, axis1=-2, axis2=-1)[..., None, None]
    skew = (matrix - matrix.mT)[..., [2, 0, 1], [1, 2, 0]][..., None]
    return jnp.block([[matrix + matrix.mT - trace * jnp.eye(3, dtype=matrix.dtype), skew], [skew.mT, trace]])


def quaternion_from_outer_product(outer: Float[Array, "*batch 4 4"]) -> Float[Array, "*batch 4"]:
    """q with w >= 0, from a positive multiple of q q^T. Every row is along q, and the longest is the most exact."""
    longest = jnp.argmax(jnp.diagonal(outer, axis1=-2, axis2=-1), axis=-1)[..., None] == jnp.arange(4)
    quaternion = safe_unit(jnp.sum(outer * longest[..., None], axis=-2))
    return jnp.where(quaternion[..., 3:] < 0, -quaternion, quaternion)


def _unit_quaternion(quaternion: Float[Array, "*batch 4"]) -> Float[Array, "*batch 4"]:
    """Zeros count as the identity, with its gradient."""
    is_zero = jnp.all(quaternion == 0, axis=-1, keepdims=True)
    return safe_unit(quaternion + is_zero * jnp.array([0, 0, 0, 1], quaternion.dtype))


def _sinc(squared: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """sin(t) / t as a function of t^2, which is smooth at 0."""
    small = squared < _SERIES_LIMIT
    angle = jnp.sqrt(jnp.where(small, 1, squared))
    return jnp.where(small, 1 - squared / 6 + squared**2 / 120 - squared**3 / 5040, jnp.sin(angle) / angle)
