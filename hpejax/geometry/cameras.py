"""Cameras. Their axes are x right, y down, z forward; the world has y up."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function
from hpejax.geometry.conversions import rotation_from_6d
from hpejax.structures.camera import project

_MIN_RELATIVE_DEPTH = 0.2  # Keeps an untrained network's points in front of the camera.


@array_function
def look_at(eye: Float[Array, "*#batch 3"], target: Float[Array, "*#batch 3"]) -> Float[Array, "... 3 3"]:
    """The extrinsic rotation of a camera that faces a point, without roll.

    Looking straight up or down, it has the world's z pointing down the image.

    Args:
        eye: the camera's position, in a world with y up.
        target: the point that it faces.

    Returns:
        `camera_from_world`. The extrinsic translation is -camera_from_world @ eye.
    """
    forward = target - eye
    down = jnp.broadcast_to(jnp.array([0.0, -1.0, 0.0]), forward.shape)
    forward, down, left = jnp.unstack(rotation_from_6d(jnp.concatenate([forward, down], axis=-1)), axis=-1)
    return jnp.stack([-left, down, forward], axis=-2)


@array_function
def project_pinhole(
    points: Float[Array, "*#batch J 3"],
    focal: Float[Array, "*#batch"],
    center: Float[Array, "*#batch 2"],
    *,
    near: float | None = None,
) -> Float[Array, "... J 2"]:
    """Perspective projection without distortion. `structures.Camera` has that too.

    Args:
        points: in the camera's axes.
        focal, center: the intrinsics: the focal length and the principal point, in pixels.
        near: a lesser depth counts as this one. None projects any depth as it is.

    Returns:
        The pixels, focal * (x, y) / z + center.

    Example:
        >>> project_pinhole(jnp.array([[1.0, 0.0, 4.0]]), 400.0, jnp.array([320.0, 240.0])).tolist()
        [[420.0, 240.0]]
    """
    return project(points, focal[..., None, None], center[..., None, :], near=near)


@array_function
def unproject_pinhole(
    pixels: Float[Array, "*#batch J 2"],
    depth: Float[Array, "*#batch J"],
    focal: Float[Array, "*#batch"],
    center: Float[Array, "*#batch 2"],
) -> Float[Array, "... J 3"]:
    """The inverse of `project_pinhole`, at known depths.

    Args:
        depth: each point's z, not its distance along the ray.
        focal, center: the intrinsics: the focal length and the principal point, in pixels.

    Returns:
        Points in the camera's axes, in the unit of `depth`.
    """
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
    """Scaled orthographic projection, with optional perspective.

    Args:
        points: in the camera's axes, about the subject's centre.
        scale, shift: by default 1 and 0.
        inverse_distance: (x, y) is first divided by 1 + z * inverse_distance, or by 0.2 if that is more: the view of
            a pinhole that looks at the centre from that far away, in the points' own unit.

    Returns:
        scale * (x, y) + shift.
    """
    image = points[..., :2]
    if inverse_distance is not None:
        image /= jnp.maximum(1 + points[..., 2:] * inverse_distance[..., None, None], _MIN_RELATIVE_DEPTH)
    image = image if scale is None else scale[..., None, None] * image
    return image if shift is None else image + shift[..., None, :]
