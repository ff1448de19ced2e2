"""Bilinear sampling. Pixel centres are at integers, and the border's values continue outside the image."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function


@array_function
def sample(image: Float[Array, "*batch H W C"], points: Float[Array, "*batch P 2"]) -> Float[Array, "*batch P C"]:
    """Bilinear interpolation. On a pixel's centre the derivative is that towards the next pixel.

    Args:
        points: (x, y) in pixels, where (0, 0) is the centre of the top left one.

    Returns:
        The image's channels at each point.

    Example:
        >>> image = jnp.array([[[0.0], [8.0]]])
        >>> sample(image, jnp.array([[0.25, 0.0], [5.0, 0.0]])).tolist()
        [[2.0], [8.0]]
    """
    pixels, index, fractions = _cells(image, points[..., :1], points[..., 1:])
    last = pixels.shape[-2] - 1
    return _blend(*fractions, *(_at(pixels, jnp.minimum(index + step, last)) for step in _corners(image)))


@array_function
def warp(image: Float[Array, "*batch H W C"], flow: Float[Array, "*batch H W 2"]) -> Float[Array, "*batch H W C"]:
    """Backward warping of an image by optical flow, with the interpolation of `sample`.

    Args:
        flow: (x, y) in pixels.

    Returns:
        image(p + flow(p)) at every pixel p. Zero flow gives the image back exactly.
    """
    *batch, height, width, _ = flow.shape
    positions = flow[..., 0] + jnp.arange(width), flow[..., 1] + jnp.arange(height)[:, None]
    pixels, index, fractions = _cells(image, *(position.reshape(*batch, height * width, 1) for position in positions))
    # For so many points, it pays to store each pixel with its neighbours and to look them up at once.
    together = jnp.concatenate([jnp.roll(pixels, -step, axis=-2) for step in _corners(image)], axis=-1)
    return _blend(*fractions, *jnp.split(_at(together, index), 4, axis=-1)).reshape(image.shape)


def _cells(image: Array, x: Array, y: Array) -> tuple[Array, Array, list[Array]]:
    """The pixels in one row; the one at or before each point; and how far past it the point is, or 0 outside."""
    *batch, height, width, channels = image.shape
    axes = (x, width), (y, height)
    column, row = (jnp.clip(jnp.floor(at).astype(int), 0, size - 1) for at, size in axes)
    fractions = [jnp.where((at < 0) | (at >= size - 1), 0, at - jnp.floor(at)) for at, size in axes]
    return image.reshape(*batch, height * width, channels), row * width + column, fractions


def _corners(image: Array) -> tuple[int, ...]:
    return 0, 1, image.shape[-2], image.shape[-2] + 1


def _at(pixels: Array, index: Array) -> Array:
    return jnp.take_along_axis(pixels, index, axis=-2, mode="promise_in_bounds")


def _blend(across: Array, down: Array, *corners: Array) -> Array:
    upper, lower = (left + across * (right - left) for left, right in (corners[:2], corners[2:]))
    return upper + down * (lower - upper)
