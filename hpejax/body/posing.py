"""The forward pass: blend shapes, the kinematic chain and linear blend skinning."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax import geometry
from hpejax.arrays import array_function
from hpejax.body.model import Body, Points, Skin


class Posed(NamedTuple):
    """A posed body. Under `jit`, a field that is not used is not computed."""

    vertices: Float[Array, "*batch V 3"]
    joints: Float[Array, "*batch J 3"]
    extra_joints: Float[Array, "*batch L 3"]
    orientations: Float[Array, "*batch J 3 3"]  # Each joint's rotation in the world.


@array_function
def forward(
    body: Body,
    pose: Float[Array, "*#batch J 3"],
    shape: Float[Array, "*#batch S"],
    *,
    translation: Float[Array, "*#batch 3"] | None = None,
    expression: Float[Array, "*#batch E"] | None = None,
) -> Posed:
    """Poses the body by linear blend skinning. Leading axes broadcast, so one shape can serve a whole motion.

    Args:
        pose: axis-angle, each joint relative to its parent. Joint 0 rotates the body about its pelvis. Zero is a
            T-pose with flat hands: no mean hand pose is added.
        shape, expression: the first so many coefficients, up to as many as the model has.
        translation: added last.

    Returns:
        The vertices and joints in metres, and the joints' rotations in the world.

    References:
        Loper et al., SMPL: A Skinned Multi-Person Linear Model, SIGGRAPH Asia 2015.

    Example:
        >>> from hpejax.body import load
        >>> posed = forward(load("open_smpl_lowpoly"), jnp.zeros((5, 24, 3)), jnp.zeros(10))
        >>> posed.vertices.shape
        (5, 1200, 3)
    """
    _check_joints(body, "pose", pose.shape[-2])
    return forward_rotations(body, geometry.rodrigues(pose), shape, translation=translation, expression=expression)


@array_function
def forward_rotations(
    body: Body,
    rotations: Float[Array, "*#batch J 3 3"],
    shape: Float[Array, "*#batch S"],
    *,
    translation: Float[Array, "*#batch 3"] | None = None,
    expression: Float[Array, "*#batch E"] | None = None,
) -> Posed:
    """`forward` for rotation matrices.

    Args:
        rotations: each joint's, relative to its parent.

    Returns:
        The vertices and joints in metres, and the joints' rotations in the world.
    """
    _check_joints(body, "rotations", rotations.shape[-3])
    expression = jnp.zeros(0) if expression is None else expression
    for name, given, basis in zip(("shape", "expression"), (shape, expression), body.joints[1:], strict=True):
        if given.shape[-1] > len(basis):
            raise ValueError(f"`{name}` has {given.shape[-1]} coefficients, but this body has {len(basis)}")

    def at_rest(points: Points) -> Float[Array, "... 3 N"]:
        return points.template + _blend(shape, points.shape_basis) + _blend(expression, points.expression_basis)

    rest_joints = at_rest(body.joints).mT
    joints, orientations = geometry.forward_kinematics(rotations, rest_joints, body.parents)
    shifts = joints - geometry.rotate(orientations, rest_joints[..., None, :])[..., 0, :]
    transforms = jnp.moveaxis(jnp.concatenate([orientations, shifts[..., None]], axis=-1), (-2, -3), (0, -1))
    bends = (rotations[..., 1:, :, :] - jnp.eye(3)).reshape(*rotations.shape[:-3], 9 * (len(body.parents) - 1))

    def posed(skin: Skin) -> Float[Array, "... N 3"]:
        rest = at_rest(skin.points) + (0 if skin.pose_basis is None else _blend(bends, skin.pose_basis))

        def coordinate(row: Float[Array, "... 4 J"]) -> Float[Array, "... N"]:
            blended = row @ skin.weights
            return sum((blended[..., axis, :] * rest[..., axis, :] for axis in range(3)), blended[..., 3, :])

        # One coordinate at a time needs a third of the memory, and allocating that is half of a CPU's time.
        return jnp.moveaxis(jax.lax.map(coordinate, transforms), 0, -1)

    origin = jnp.zeros(3) if translation is None else translation[..., None, :]
    joints += origin
    return Posed(
        vertices=posed(body.mesh) + origin,
        joints=joints,
        extra_joints=body.landmark_mix @ posed(body.landmarks) + origin,
        orientations=jnp.broadcast_to(orientations, (*joints.shape, 3)),
    )


@array_function
def forward_joints(
    body: Body,
    pose: Float[Array, "*#batch J 3"],
    shape: Float[Array, "*#batch S"],
    *,
    translation: Float[Array, "*#batch 3"] | None = None,
    expression: Float[Array, "*#batch E"] | None = None,
) -> Float[Array, "... J 3"]:
    """`forward` without touching a vertex. It takes the same arguments.

    Returns:
        The joints' positions in metres.
    """
    return forward(body, pose, shape, translation=translation, expression=expression).joints


@array_function
def hand_pose(body: Body, coefficients: Float[Array, "*batch 2 K"]) -> Float[Array, "*batch 30 3"]:
    """The pose of SMPL-X's hands, from their principal components.

    Args:
        coefficients: of the first K components, for the left hand and then the right.

    Returns:
        The axis-angles of joints 25 to 54, with the mean hand pose added.
    """
    if body.hand_components is None or body.hand_mean is None:
        raise ValueError("hand_pose: `body` has no hand components; those come with SMPL-X")
    count = coefficients.shape[-1]
    available = body.hand_components.shape[1]
    if count > available:
        raise ValueError(f"hand_pose: `coefficients` has {count} for each hand, but this body has {available}")
    hands = jnp.einsum("...hk,hkja->...hja", coefficients, body.hand_components[:, :count])
    return body.hand_mean + hands.reshape(*coefficients.shape[:-2], 30, 3)


def _blend(coefficients: Float[Array, "*batch K"], basis: Float[Array, "M 3 N"]) -> Float[Array, "*batch 3 N"]:
    return jnp.tensordot(coefficients, basis[: coefficients.shape[-1]], axes=1)


def _check_joints(body: Body, name: str, count: int) -> None:
    if count != len(body.parents):
        raise ValueError(f"`{name}` has {count} joints, but this body has {len(body.parents)}")
