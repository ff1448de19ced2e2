"""Anatomical joint angles."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax import geometry
from hpejax.arrays import array_function, safe_norm
from hpejax.body.model import Body
from hpejax.body.posing import forward


@array_function
def joint_angles(body: Body, pose: Float[Array, "*batch J 3"]) -> dict[str, Float[Array, "*batch"]]:
    """Anatomical joint angles, which are 0 when standing with the arms hanging and mean the same on both sides.

    Hip and trunk angles are Cardan angles against the pelvis, in the order flexion, abduction, rotation. The
    upper arm moves too far for those, so it has an elevation against the chest and the plane in which it rises:
    0 sideways, 90 forwards.

    Args:
        pose: axis-angle, as for `forward`.

    Returns:
        Degrees, by names such as "trunk_flexion" and "left_knee_flexion".
    """
    orientations = forward(body, pose, jnp.zeros(0)).orientations
    named = dict(zip(body.joint_names, jnp.unstack(orientations, axis=-3), strict=True))
    flexion, bend, twist = _cardan(named["pelvis"].mT @ named["spine3"])
    angles = {"trunk_flexion": flexion, "trunk_bend": -bend, "trunk_rotation": twist}
    for side, outward in (("left", 1), ("right", -1)):
        hip, knee, ankle, shoulder, elbow = (
            named[f"{side}_{part}"] for part in ("hip", "knee", "ankle", "shoulder", "elbow")
        )
        extension, abduction, rotation = _cardan(named["pelvis"].mT @ hip)
        arm = geometry.rotate(named["spine3"].mT, outward * shoulder[..., None, :, 0])[..., 0, :]
        forearm = outward * (shoulder.mT @ elbow)[..., 0]
        angles |= {
            f"{side}_hip_flexion": -extension,
            f"{side}_hip_abduction": outward * abduction,
            f"{side}_hip_rotation": outward * rotation,
            f"{side}_knee_flexion": _cardan(hip.mT @ knee)[0],
            f"{side}_ankle_dorsiflexion": -_cardan(knee.mT @ ankle)[0],
            f"{side}_shoulder_elevation": _angle(safe_norm(arm[..., ::2]), -arm[..., 1]),
            f"{side}_shoulder_plane": _angle(arm[..., 2], outward * arm[..., 0]),
            f"{side}_elbow_flexion": _angle(forearm[..., 2], outward * forearm[..., 0]),
        }
    return {name: jnp.degrees(angle) for name, angle in angles.items()}


def _cardan(rotation: Float[Array, "*batch 3 3"]) -> tuple[Array, Array, Array]:
    """The angles about x, then the new z, then the new y."""
    x, y, z = jnp.unstack(rotation[..., 1], axis=-1)
    about_z = _angle(-x, safe_norm(jnp.stack([y, z], axis=-1)))
    return _angle(z, y), about_z, _angle(rotation[..., 0, 2], rotation[..., 0, 0])


def _angle(sine: Array, cosine: Array) -> Array:
    """arctan2, with a gradient of 0 where there is no direction."""
    return jnp.arctan2(sine, jnp.where(sine**2 + cosine**2 < 1e-12, 1, cosine))
