"""Turned boxes, as (centre x, centre y, width, height, angle), and DeepPose's coordinates inside them.

Those run from -0.5 to 0.5 across the box. The angle is in radians, from x towards y. A negative width mirrors.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function
from hpejax.ops.sampling import sample


@array_function
def from_box(points: Float[Array, "*#batch P 2"], box: Float[Array, "*batch 5"]) -> Float[Array, "*batch P 2"]:
    """From the box's coordinates to pixels."""
    return box[..., None, :2] + _turned(points * box[..., None, 2:4], box[..., 4:])


@array_function
def to_box(points: Float[Array, "*#batch P 2"], box: Float[Array, "*batch 5"]) -> Float[Array, "*batch P 2"]:
    """From pixels to the box's coordinates."""
    return _turned(points - box[..., None, :2], -box[..., 4:]) / box[..., None, 2:4]


@array_function
def crop_boxes(
    image: Float[Array, "*batch H W C"], boxes: Float[Array, "*batch K 5"], *, size: tuple[int, int]
) -> Float[Array, "*batch K h w C"]:
    """What each box holds, resampled bilinearly to `size` (height, width). Outside the image it is 0."""
    *batch, height, width, channels = image.shape
    columns, rows = ((jnp.arange(count) + 0.5) / count - 0.5 for count in size[::-1])
    points = from_box(jnp.stack(jnp.meshgrid(columns, rows), axis=-1).reshape(-1, 2), boxes).reshape(*batch, -1, 2)
    outside = jnp.any((points < -0.5) | (points > jnp.array([width, height]) - 0.5), axis=-1, keepdims=True)
    return jnp.where(outside, 0, sample(image, points)).reshape(*boxes.shape[:-1], *size, channels)


def _turned(points: Float[Array, "*batch P 2"], angle: Float[Array, "*batch 1"]) -> Float[Array, "*batch P 2"]:
    x, y, cos, sin = points[..., 0], points[..., 1], jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)
