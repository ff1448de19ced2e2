"""Keypoints as Gaussian heatmaps, by the rules of pyskl, on which the published PoseConv3D weights depend.

People combine by maximum, and each Gaussian is cut to a window that reaches three sigmas along each axis.
"""

import functools

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from hpejax.arrays import array_function, limb_indices, safe_divide

_MIN_CONFIDENCE = 1e-3


@array_function
def joint_heatmaps(
    keypoints: Float[Array, "*batch P J 3"], *, size: tuple[int, int], sigma: float = 0.6
) -> Float[Array, "*batch H W J"]:
    """PoseConv3D's heatmaps of joints.

    Args:
        keypoints: P people's (x, y, confidence).
        size: (height, width). Coordinates and `sigma` are in its pixels.
        sigma: the Gaussians' standard deviation.

    Returns:
        A channel for each joint: confidence * exp(-distance^2 / (2 sigma^2)).

    References:
        Duan et al., Revisiting Skeleton-based Action Recognition, CVPR 2022.

    Example:
        >>> maps = joint_heatmaps(jnp.array([[[3.0, 1.0, 0.5]]]), size=(4, 6))
        >>> maps.shape
        (4, 6, 1)
        >>> float(maps[1, 3, 0])
        0.5
    """
    height, width = size
    x, y, confidence = jnp.moveaxis(keypoints, -1, 0)

    def gaussian(centers: Float[Array, "*batch P J"], count: int) -> Float[Array, "*batch P count J"]:
        squared = (_pixels(count) - centers[..., None, :]) ** 2
        return jnp.where(_window(centers, centers, count, sigma), jnp.exp(-squared / (2 * sigma**2)), 0)

    across = gaussian(x, width)
    down = gaussian(y, height) * jnp.where(confidence < _MIN_CONFIDENCE, 0, confidence + 0 * (x + y))[..., None, :]
    people = zip(jnp.unstack(down, axis=-3), jnp.unstack(across, axis=-3), strict=True)
    return functools.reduce(jnp.maximum, (rows[..., None, :] * columns[..., None, :, :] for rows, columns in people))


@array_function
def limb_heatmaps(
    keypoints: Float[Array, "*batch P J 3"],
    *,
    limbs: tuple[tuple[int, int], ...],
    size: tuple[int, int],
    sigma: float = 0.6,
) -> Float[Array, "*batch H W L"]:
    """PoseConv3D's heatmaps of limbs. One that is under a pixel long is drawn as its first joint.

    Args:
        keypoints, size, sigma: as for `joint_heatmaps`.
        limbs: the two joints of each.

    Returns:
        A channel for each limb: the Gaussian of the distance to the segment, times its ends' lesser confidence.
    """
    height, width = size
    start, end = (keypoints[..., indices, :] for indices in limb_indices(limbs, keypoints.shape[-2]).T)
    seen = jnp.minimum(start[..., 2], end[..., 2]) >= _MIN_CONFIDENCE
    end = jnp.where(jnp.sum((end - start)[..., :2] ** 2, axis=-1, keepdims=True) < 1, start, end)
    log_confidence = jnp.log(jnp.where(seen, jnp.minimum(start[..., 2], end[..., 2]), 1))

    def exponents(start: Array, end: Array, seen: Array, log_confidence: Array) -> Float[Array, "*batch H W L"]:
        x0, y0, _ = jnp.moveaxis(start, -1, 0)
        x1, y1, _ = jnp.moveaxis(end, -1, 0)
        in_columns = _window(x0, x1, width, sigma)[..., None, :, :]
        in_rows = (_window(y0, y1, height, sigma) & seen[..., None, :])[..., None, :]
        x0, y0, dx, dy, peak = (value[..., None, None, :] for value in (x0, y0, x1 - x0, y1 - y0, log_confidence))
        x = _pixels(width) - x0
        y = _pixels(height)[:, None] - y0
        along = jnp.clip(x * safe_divide(dx, dx**2 + dy**2) + y * safe_divide(dy, dx**2 + dy**2), 0, 1)
        squared = (x - along * dx) ** 2 + (y - along * dy) ** 2
        return jnp.where(in_rows & in_columns, peak - squared / (2 * sigma**2), -jnp.inf)

    people = (jnp.unstack(array, axis=keypoints.ndim - 3) for array in (start, end, seen, log_confidence))
    # The maximum is taken before the exponential, which then runs once however many people there are.
    maps = jnp.exp(functools.reduce(jnp.maximum, map(exponents, *people)))
    # No window holds a NaN, so it would pass for a missing limb.
    missing = jnp.minimum(start[..., 2], end[..., 2]) < _MIN_CONFIDENCE
    has_nan = jnp.any(jnp.isnan(start + end).any(axis=-1) & ~missing, axis=-2)
    return jnp.where(has_nan[..., None, None, :], jnp.nan, maps)


def _pixels(count: int) -> Float[Array, "count 1"]:
    return jnp.arange(count, dtype=jnp.float32)[:, None]


def _window(
    one: Float[Array, "*batch C"], other: Float[Array, "*batch C"], count: int, sigma: float
) -> Bool[Array, "*batch count C"]:
    """The pixels along one axis that lie between two coordinates, or within three sigmas of them."""
    first = jnp.trunc(jnp.minimum(one, other) - 3 * sigma)
    last = jnp.trunc(jnp.maximum(one, other) + 3 * sigma)
    return (first[..., None, :] <= _pixels(count)) & (_pixels(count) <= last[..., None, :])
