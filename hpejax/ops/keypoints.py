"""Centring, scaling and flipping of joint coordinates. Confidence 0 means missing."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from hpejax.arrays import array_function, joint_indices, safe_divide, safe_sqrt, weighted_mean

_MIN_JOINTS = 4  # Fewer say nothing of a pose.


@array_function
def center_points(
    points: Float[Array, "*batch J D"],
    confidence: Float[Array, "*#batch J"] | None = None,
    *,
    root: tuple[int, ...] = (),
) -> Float[Array, "*batch J D"]:
    """Moves the origin to the mean of the `root` joints.

    Args:
        confidence: 0 for a joint that is missing. By default all are present.
        root: where it is empty or one of its joints is missing, the mean of the joints present stands in.

    Returns:
        The points less that origin, the missing ones too.
    """
    present = jnp.ones(points.shape[:-1], bool) if confidence is None else confidence > 0
    origin = weighted_mean(points, present[..., None], axis=-2, keepdims=True)
    indices = joint_indices("root", root, points.shape[-2])
    if root:
        has_root = jnp.all(present[..., indices], axis=-1)[..., None, None]
        origin = jnp.where(has_root, jnp.mean(points[..., indices, :], axis=-2, keepdims=True), origin)
    return points - origin


@array_function
def normalize_keypoints(
    keypoints: Float[Array, "*batch J 2"], confidence: Float[Array, "*#batch J"], *, root: tuple[int, ...] = ()
) -> Float[Array, "*batch J 2"]:
    """Removes a pose's position and scale, as a lifting network needs. `center_points` explains the arguments.

    Returns:
        The centred keypoints, scaled to unit RMS over the coordinates present. Missing joints become (0, 0).

    Example:
        >>> keypoints = jnp.array([[98.0, 48.0], [102.0, 52.0], [7.0, 7.0]])
        >>> normalize_keypoints(keypoints, jnp.array([1.0, 1.0, 0.0])).tolist()
        [[-1.0, -1.0], [1.0, 1.0], [0.0, 0.0]]
    """
    return scale_to_unit_rms(center_points(keypoints, confidence, root=root), confidence)


def scale_to_unit_rms(
    points: Float[Array, "*batch J D"], confidence: Float[Array, "*#batch J"]
) -> Float[Array, "*batch J D"]:
    """Divides by the root mean square of the coordinates of the joints present, and zeroes the others."""
    present = ~(confidence[..., None] <= 0)  # A NaN confidence must reach the result.
    points = jnp.where(present, points + 0 * confidence[..., None], 0)
    return safe_divide(points, safe_sqrt(weighted_mean(points**2, present, axis=(-2, -1), keepdims=True)))


@array_function
def has_pose(keypoints: Float[Array, "*batch J 2"], confidence: Float[Array, "*batch J"]) -> Bool[Array, "*batch"]:
    """Whether a view shows somebody.

    Returns:
        True if at least four joints have a confidence above 0, and not all of those lie on one spot.
    """
    present = confidence[..., None] > 0
    highest = jnp.max(keypoints, axis=-2, where=present, initial=-jnp.inf)
    lowest = jnp.min(keypoints, axis=-2, where=present, initial=jnp.inf)
    return (jnp.sum(confidence > 0, axis=-1) >= _MIN_JOINTS) & jnp.any(highest > lowest, axis=-1)


@array_function
def flip_points(points: Float[Array, "*batch J D"], mirror: tuple[int, ...]) -> Float[Array, "*batch J D"]:
    """The horizontal flip of a pose, about x = 0.

    Args:
        mirror: each joint's counterpart on the other side, or itself.

    Returns:
        At index j, joint `mirror[j]` with its x negated.
    """
    if sorted(mirror) != list(range(points.shape[-2])):
        raise ValueError(f"flip_points: `mirror` must be a permutation of the {points.shape[-2]} joints")
    return points[..., list(mirror), :] * jnp.ones(points.shape[-1], points.dtype).at[0].set(-1)


@array_function
def unit_radius(points: Float[Array, "*batch J D"]) -> Float[Array, "*batch J D"]:
    """Scales each set of points about the origin.

    Returns:
        Points whose root mean square distance from the origin is 1. Zeros stay zeros.
    """
    return safe_divide(points, safe_sqrt(jnp.sum(points**2, axis=(-2, -1), keepdims=True) / points.shape[-2]))
