"""Bounding boxes as (left, top, right, bottom), and their crops. A box with left and right exchanged mirrors."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function
from hpejax.ops.sampling import sample

_MIN_SIDE = 10  # Pixels, as in pyskl.


@array_function
def subject_box(
    keypoints: Float[Array, "*batch N 3"],
    image_size: Float[Array, "*batch 2"],
    *,
    padding: float = 0.25,
    square: bool = True,
    inside: bool = False,
) -> Float[Array, "*batch 4"]:
    """PoseConv3D's crop: the bounding box of all the keypoints present, as pyskl's `PoseCompact` makes it.

    Args:
        keypoints: (x, y, confidence), of all people and frames.
        image_size: (width, height). The box is the whole image if the keypoints span under 10 pixels either way.
        padding: the share by which the box grows.
        square: grow its shorter side to the longer.
        inside: cut the box to the image.

    Returns:
        (left, top, right, bottom), in whole pixels.
    """
    points = jnp.nan_to_num(keypoints[..., :2])
    # pyskl takes a coordinate of exactly 0 for missing, on each axis by itself.
    present = (keypoints[..., 2:] > 0) & (points != 0)
    lower = jnp.min(jnp.where(present, points, 1e9), axis=-2)
    upper = jnp.max(jnp.where(present, points, -1e9), axis=-2)
    center = (lower + upper) / 2
    half_size = (upper - lower) / 2 * (1 + padding)
    if square:
        half_size = half_size.max(axis=-1, keepdims=True)
    shorter_side = jnp.min(upper - lower, axis=-1, keepdims=True)
    corners = [center - half_size, center + half_size]
    if inside:
        corners = [jnp.clip(corner, 0, image_size) for corner in corners]
    whole = jnp.concatenate([jnp.zeros_like(image_size), image_size], axis=-1)
    return jnp.where(shorter_side < _MIN_SIDE, whole, jnp.trunc(jnp.concatenate(corners, axis=-1)))


@array_function
def crop_keypoints(
    keypoints: Float[Array, "*batch N 3"], box: Float[Array, "*batch 4"], *, size: tuple[int, int]
) -> Float[Array, "*batch N 3"]:
    """Moves keypoints as `crop_image` moves the image.

    Args:
        keypoints: (x, y, confidence).
        size: (height, width), to which the box is stretched.

    Returns:
        The keypoints in the crop's pixels. Missing ones stay 0.
    """
    origin = box[..., None, :2]
    extent = box[..., None, 2:] - box[..., None, :2]
    points = (keypoints[..., :2] - origin) * (jnp.array(size[::-1]) / extent)
    return jnp.where(keypoints[..., 2:] <= 0, 0, jnp.concatenate([points, keypoints[..., 2:]], axis=-1))


@array_function
def crop_image(
    image: Float[Array, "*batch H W C"], box: Float[Array, "*batch 4"], *, size: tuple[int, int]
) -> Float[Array, "*batch h w C"]:
    """Crops and resizes an image, bilinearly and without antialiasing.

    Args:
        box: (0, 0, W, H) is the whole image.
        size: the result's (height, width).

    Returns:
        The crop. Outside the image, the border's values continue.
    """
    columns, rows = ((jnp.arange(count) + 0.5) / count for count in size[::-1])
    shares = jnp.stack(jnp.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
    points = box[..., None, :2] + shares * (box[..., None, 2:] - box[..., None, :2]) - 0.5
    return sample(image, points).reshape(*box.shape[:-1], *size, image.shape[-1])
