"""Simulated pinhole cameras around a stage."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from hpejax import geometry
from hpejax.ops.randomness import uniforms


class CameraRange(NamedTuple):
    """The (min, max) between which cameras are drawn. Metres and degrees; positive pitch looks down.

    Each may also be a pair of arrays, with a range for each camera.
    """

    distance: tuple[float, float] = (4.0, 6.0)
    pitch: tuple[float, float] = (0.0, 15.0)
    roll: tuple[float, float] = (-3.0, 3.0)


def film(
    key: PRNGKeyArray,
    joints: Float[Array, "*#batch J 3"],
    target: Float[Array, "*#batch 3"],
    azimuth: Float[Array, "*#batch"],
    cameras: CameraRange,
) -> Float[Array, "... J 3"]:
    """World joints in the axes of cameras that face `target`. One camera is drawn for each `azimuth`, in radians."""
    distance, pitch, roll = (
        lower + (upper - lower) * share
        for share, (lower, upper) in zip(uniforms(key, azimuth.shape, (), (), ()), cameras, strict=True)
    )
    pitch = jnp.radians(pitch)
    roll = jnp.radians(roll)
    outward = jnp.stack([jnp.cos(pitch) * jnp.sin(azimuth), jnp.sin(pitch), jnp.cos(pitch) * jnp.cos(azimuth)], -1)
    eye = target + distance[..., None] * outward
    level = geometry.rotate(geometry.look_at(eye, target), joints - eye[..., None, :])
    return geometry.rotate(geometry.rodrigues(roll[..., None] * jnp.array([0.0, 0.0, 1.0])), level)
