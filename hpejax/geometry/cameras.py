"""Cameras. Their axes are x right, y down, z forward; the world has y up."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function
from hpejax.geometry.conversions import rotation_from_6d
from hpejax.structures.camera import project


@array_function
def look_at(eye: Float[Array, "*#batch 3"], target: Float[Array, "*#batch 3"]) -> Float[Array, "... 3 3"]:
    """The `camera_from_world` rotation of a camera at `eye` that faces `target` without roll.

    Looking straight up or down, it has the world's z pointing down the image.
    """
    forward = target - eye
    down = jnp.broadcast_to(jnp.array([0.0, -1.0, 0.0]), forward.shape)
    forward, down, left = jnp.unstack(rotation_from_6d(jnp.concatenate([forward, down], axis=-1)), axis=-1)
    return jnp.stack([-left, down, forward], axis=-2)


@array_function
def project_pinhole(
    points: Float[Array, "*#batch J 3"], focal: Float[Array, "*#batch"], center: Float[Array, "*#batch 2"]
) -> Float[Array, "... J 2"]:
    """Pixels of points in camera axes: focal * (x, y) / z + center."""
    return project(points, focal[..., None, None], center[..., None, :], near=None)


@array_function
def unproject_pinhole(
    pixels: Float[Array, "*#batch J 2"],
    depth: Float[Array, "*#batch J"],
    focal: Float[Array, "*#batch"],
    center: Float[Array, "*#batch 2"],
) -> Float[Array, "... J 3"]:
    """The points with z = `depth` that `project_pinhole` takes to these pixels."""
    rays = (pixels - center[..., None, :]) / focal[..., None, None]
    return depth[..., None] * jnp.concatenate([rays, jnp.ones_like(rays[..., :1])], axis=-1)


@array_function
def project_weak_perspective(
    points: Float[Array, "*#batch J 3"],
    *,
    scale: Float[Array, "*#batch"] | None = None,
    shift: Float[Array, "*#batch 2"] | None = None,
    inverse_distance: Float[Array, "*#batch"] | None = None,
) -> Float[Array, "... J 2"]:
    """scale * (x, y) + shift, for points in camera axes about the subject's centre.

    With `inverse_distance`, (x, y) is first divided by 1 + z * inverse_distance: the view of a pinhole that looks
    at the centre from that far away, in the points' own unit.
    """
    image = points[..., :2]
    if inverse_distance is not None:
        # The floor keeps an untrained network's points in front of the camera.
        image /= jnp.maximum(1 + points[..., 2:] * inverse_distance[..., None, None], 0.2)
    image = image if scale is None else scale[..., None, None] * image
    return image if shift is None else image + shift[..., None, :]
