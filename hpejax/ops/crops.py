"""Rotated boxes, as (centre x, centre y, width, height, angle), and DeepPose's coordinates inside them.

Those run from -0.5 to 0.5 across the box. The angle is in radians, from x towards y. A negative width mirrors.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function
from hpejax.ops.sampling import sample


@array_function
def from_box(points: Float[Array, "*#batch P 2"], box: Float[Array, "*batch 5"]) -> Float[Array, "*batch P 2"]:
    """The inverse of `to_box`.

    Returns:
        The points in the image's pixels.
    """
    return box[..., None, :2] + _rotated(points * box[..., None, 2:4], box[..., 4:])


@array_function
def to_box(points: Float[Array, "*#batch P 2"], box: Float[Array, "*batch 5"]) -> Float[Array, "*batch P 2"]:
    """Normalises pixels by a bounding box, as DeepPose does.

    Args:
        points: (x, y) in the image's pixels.
        box: (centre x, centre y, width, height, angle).

    Returns:
        Coordinates that run from -0.5 to 0.5 across the box.

    References:
        Toshev and Szegedy, DeepPose: Human Pose Estimation via Deep Neural Networks, CVPR 2014.

    Example:
        >>> to_box(jnp.array([[116.0, 18.0]]), jnp.array([100.0, 50.0, 64.0, 64.0, 0.0])).tolist()
        [[0.25, -0.5]]
    """
    return _rotated(points - box[..., None, :2], -box[..., 4:]) / box[..., None, 2:4]


@array_function
def crop_boxes(
    image: Float[Array, "*batch H W C"], boxes: Float[Array, "*batch K 5"], *, size: tuple[int, int]
) -> Float[Array, "*batch K h w C"]:
    """Crops and resizes K rotated boxes of an image, bilinearly and without antialiasing.

    Args:
        boxes: (centre x, centre y, width, height, angle).
        size: each crop's (height, width).

    Returns:
        The crops. Outside the image they are 0.
    """
    *batch, height, width, channels = image.shape
    columns, rows = ((jnp.arange(count) + 0.5) / count - 0.5 for count in size[::-1])
    points = from_box(jnp.stack(jnp.meshgrid(columns, rows), axis=-1).reshape(-1, 2), boxes).reshape(*batch, -1, 2)
    outside = jnp.any((points < -0.5) | (points > jnp.array([width, height]) - 0.5), axis=-1, keepdims=True)
    return jnp.where(outside, 0, sample(image, points)).reshape(*boxes.shape[:-1], *size, channels)


def _rotated(points: Float[Array, "*batch P 2"], angle: Float[Array, "*batch 1"]) -> Float[Array, "*batch P 2"]:
    x = points[..., 0]
    y = points[..., 1]
    cos = jnp.cos(angle)
    sin = jnp.sin(angle)
    return jnp.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)
