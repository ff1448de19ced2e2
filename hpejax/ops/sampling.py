"""Bilinear sampling. Pixel centres are at integers, and the border's values continue outside the image."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function


@array_function
def sample(image: Float[Array, "*batch H W C"], points: Float[Array, "*batch P 2"]) -> Float[Array, "*batch P C"]:
    """The image at these (x, y). On a pixel's centre the slope is that towards the next pixel."""
    *batch, height, width, channels = image.shape
    pixels = image.reshape(*batch, height * width, channels)

    def neighbours(coordinate: Array, size: int) -> tuple[Array, Array, Array]:
        below = jnp.floor(coordinate)
        before, after = (jnp.clip(index.astype(int), 0, size - 1) for index in (below, below + 1))
        return before, after, coordinate - below

    def at(row: Array, column: Array) -> Array:
        return jnp.take_along_axis(pixels, row * width + column, axis=-2, mode="promise_in_bounds")

    (left, right, across), (top, bottom, down) = neighbours(points[..., :1], width), neighbours(points[..., 1:], height)
    upper, lower = (at(row, left) + across * (at(row, right) - at(row, left)) for row in (top, bottom))
    return upper + down * (lower - upper)


@array_function
def warp(image: Float[Array, "*batch H W C"], flow: Float[Array, "*batch H W 2"]) -> Float[Array, "*batch H W C"]:
    """image(p + flow(p)) at every pixel p. Zero flow gives the image back exactly."""
    *batch, height, width, _ = flow.shape
    grid = jnp.stack(jnp.meshgrid(jnp.arange(width), jnp.arange(height)), axis=-1)
    return sample(image, (grid + flow).reshape(*batch, height * width, 2)).reshape(image.shape)
