"""Cameras. Their axes are x right, y down, z forward; the world has y up."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import array_function
from hpejax.geometry.rotations import rotation_from_6d


@array_function
def look_at(eye: Float[Array, "*#batch 3"], target: Float[Array, "*#batch 3"]) -> Float[Array, "... 3 3"]:
    """The `camera_from_world` rotation of a camera at `eye` that faces `target` without roll."""
    forward = target - eye
    down = jnp.broadcast_to(jnp.array([0.0, -1.0, 0.0]), forward.shape)
    forward, down, left = jnp.unstack(rotation_from_6d(jnp.concatenate([forward, down], axis=-1)), axis=-1)
    return jnp.stack([-left, down, forward], axis=-2)


@array_function
def project_pinhole(
    points: Float[Array, "*#batch J 3"], focal: Float[Array, "*#batch"], center: Float[Array, "*#batch 2"]
) -> Float[Array, "... J 2"]:
    """Pixels of points in camera axes: focal * (x, y) / z + center."""
    return focal[..., None, None] * points[..., :2] / points[..., 2:] + center[..., None, :]


@array_function
def project_weak_perspective(
    points: Float[Array, "*#batch J 3"], *, inverse_distance: Float[Array, "*#batch"] | None = None
) -> Float[Array, "... J 2"]:
    """The image of points given in camera axes about the subject's centre, at the scale of that centre.

    Without `inverse_distance` depth is dropped. With it, the result is (x, y) / (1 + z * inverse_distance):
    the view of a pinhole that looks at the centre from that far away, in the points' own unit.
    """
    if inverse_distance is None:
        return points[..., :2]
    # The floor keeps an untrained network's points in front of the camera.
    return points[..., :2] / jnp.maximum(1 + points[..., 2:] * inverse_distance[..., None, None], 0.2)
