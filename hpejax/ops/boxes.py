"""Boxes as (left, top, right, bottom), and what lies in them. A box with left and right exchanged mirrors."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function
from hpejax.ops.sampling import sample

_SMALLEST_SIDE = 10


@array_function
def subject_box(
    keypoints: Float[Array, "*batch N 3"],
    image_size: Float[Array, "*batch 2"],
    *,
    padding: float = 0.25,
    square: bool = True,
    inside: bool = False,
) -> Float[Array, "*batch 4"]:
    """PoseConv3D's crop: whole pixels round all the keypoints present, grown by `padding`.

    Args:
        image_size: (width, height). The box is the whole image if the keypoints span under 10 pixels either way.
        inside: cut the box to the image.
    """
    points = jnp.nan_to_num(keypoints[..., :2])
    # pyskl takes a coordinate of exactly 0 for missing, on each axis by itself.
    present = (keypoints[..., 2:] > 0) & (points != 0)
    least, most = jnp.min(jnp.where(present, points, 1e9), axis=-2), jnp.max(jnp.where(present, points, -1e9), axis=-2)
    center, reach = (least + most) / 2, (most - least) / 2 * (1 + padding)
    if square:
        reach = reach.max(axis=-1, keepdims=True)
    least_side, corners = jnp.min(most - least, axis=-1, keepdims=True), [center - reach, center + reach]
    if inside:
        corners = [jnp.clip(corner, 0, image_size) for corner in corners]
    whole = jnp.concatenate([jnp.zeros_like(image_size), image_size], axis=-1)
    return jnp.where(least_side < _SMALLEST_SIDE, whole, jnp.trunc(jnp.concatenate(corners, axis=-1)))


@array_function
def crop_keypoints(
    keypoints: Float[Array, "*batch N 3"], box: Float[Array, "*batch 4"], *, size: tuple[int, int]
) -> Float[Array, "*batch N 3"]:
    """The keypoints in the pixels of the box, stretched to `size` (height, width). Missing ones stay 0."""
    origin, extent = box[..., None, :2], box[..., None, 2:] - box[..., None, :2]
    points = (keypoints[..., :2] - origin) * (jnp.array(size[::-1]) / extent)
    return jnp.where(keypoints[..., 2:] <= 0, 0, jnp.concatenate([points, keypoints[..., 2:]], axis=-1))


@array_function
def crop_image(
    image: Float[Array, "*batch H W C"], box: Float[Array, "*batch 4"], *, size: tuple[int, int]
) -> Float[Array, "*batch h w C"]:
    """The box, resampled bilinearly to `size` (height, width). (0, 0, W, H) is the whole image."""
    columns, rows = ((jnp.arange(count) + 0.5) / count for count in size[::-1])
    shares = jnp.stack(jnp.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
    points = box[..., None, :2] + shares * (box[..., None, 2:] - box[..., None, :2]) - 0.5
    return sample(image, points).reshape(*box.shape[:-1], *size, image.shape[-1])
