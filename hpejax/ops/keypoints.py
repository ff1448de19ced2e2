"""Centring, scaling and flipping of joint coordinates. Confidence 0 means missing."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from hpejax.arrays import array_function, joint_indices, safe_divide, safe_sqrt, weighted_mean

_MIN_JOINTS = 4


@array_function
def center_points(
    points: Float[Array, "*batch J D"],
    confidence: Float[Array, "*#batch J"] | None = None,
    *,
    root: tuple[int, ...] = (),
) -> Float[Array, "*batch J D"]:
    """Moves the origin to the mean of the `root` joints.

    Where `root` is empty or one of its joints is missing, the mean of the joints present stands in.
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
    """Keypoints centred as by `center_points`, then scaled to unit RMS. Missing joints become (0, 0)."""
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
    """Whether a view shows somebody: at least four joints, not all on one spot."""
    present = confidence[..., None] > 0
    highest = jnp.max(keypoints, axis=-2, where=present, initial=-jnp.inf)
    lowest = jnp.min(keypoints, axis=-2, where=present, initial=jnp.inf)
    return (jnp.sum(confidence > 0, axis=-1) >= _MIN_JOINTS) & jnp.any(highest > lowest, axis=-1)


@array_function
def flip_points(points: Float[Array, "*batch J D"], mirror: tuple[int, ...]) -> Float[Array, "*batch J D"]:
    """The mirror image: x is negated and joint j takes the place of joint `mirror[j]`."""
    if sorted(mirror) != list(range(points.shape[-2])):
        raise ValueError(f"flip_points: `mirror` must be a permutation of the {points.shape[-2]} joints")
    return points[..., list(mirror), :] * jnp.ones(points.shape[-1], points.dtype).at[0].set(-1)


@array_function
def unit_radius(points: Float[Array, "*batch J D"]) -> Float[Array, "*batch J D"]:
    """Scales each set of points about the origin, to a root mean square distance of 1."""
    return safe_divide(points, safe_sqrt(jnp.sum(points**2, axis=(-2, -1), keepdims=True) / points.shape[-2]))
