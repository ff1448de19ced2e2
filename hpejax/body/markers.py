"""Where a skeleton's joints lie on a body, and how they move as the body's joints rotate."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from hpejax import geometry, skeletons
from hpejax.body.model import Body
from hpejax.body.posing import Posed
from hpejax.errors import require
from hpejax.skeletons import Skeleton
from hpejax.skeletons.body_trees import ancestry

# Detectors and data sets use these names for other places than the body's own tree does.
_AMBIGUOUS = ("pelvis", "neck", "head", "left_foot", "right_foot", "left_hand", "right_hand")
_ENDS = {"foot": "ankle", "hand": "wrist"}
MIN_MARKERS = 4


class Markers(NamedTuple):
    """The K joints of a skeleton that have a place on the body.

    Attributes:
        names, indices: what they are, and where in the skeleton.
        mix: each one's share of the body's joints, followed by its extra joints.
        free: the F joints of the body that move any of them. The root is the first.
        moves: 1 where a free joint moves one of the body's joints or extra joints.
    """

    names: list[str]
    indices: Int[np.ndarray, " K"]
    mix: Float[np.ndarray, "K N"]
    free: Int[np.ndarray, " F"]
    moves: Float[np.ndarray, "N F"]

    @classmethod
    def of(cls, body: Body, skeleton: Skeleton) -> Self:
        names = body.joint_names + body.extra_joint_names
        places = dict(zip(names, np.eye(len(names), dtype=np.float32), strict=True))
        if "spine1" not in skeleton.joints:
            places = {name: place for name, place in places.items() if name not in _AMBIGUOUS}
            for side in ("left", "right"):
                stand_ins = {end: joint for end, joint in _ENDS.items() if f"{side}_{joint}" not in skeleton.joints}
                places |= {f"{side}_{end}": places[f"{side}_{joint}"] for end, joint in stand_ins.items()}
        mix = skeletons.map_joints(np.stack(list(places.values())), Skeleton.from_names(places), skeleton)
        indices = np.flatnonzero(np.isfinite(mix).all(axis=1))
        require(
            len(indices) >= MIN_MARKERS,
            f"A human body cannot be fitted to the joints {', '.join(skeleton.joints)}: "
            f"it needs {MIN_MARKERS} or more with names such as left_hip and right_shoulder.",
        )
        above = ancestry(body.parents)
        moves = np.concatenate([above - np.eye(len(above)), above[list(body.extra_joint_anchors)]])
        free = np.union1d(0, np.flatnonzero((mix[indices] @ moves).any(axis=0)))
        return cls([skeleton.joints[index] for index in indices], indices, mix[indices], free, moves[:, free])

    def positions(self, posed: Posed) -> Float[Array, "K 3"]:
        return self.mix @ jnp.concatenate([posed.joints, posed.extra_joints])

    def jacobian(self, posed: Posed, pose: Float[Array, "J 3"]) -> Float[Array, "F 3 K 3"]:
        """The derivative of the positions by each free joint's axis-angle, taking extra joints as rigid.

        Written out, it costs a fraction of differentiating the whole chain once for every angle.
        """
        points = jnp.concatenate([posed.joints, posed.extra_joints])
        shares = self.mix[None] * self.moves.T[:, None].astype(np.float32)
        levers = shares @ points - shares.sum(axis=-1)[..., None] * posed.joints[self.free, None]
        axes = geometry.rotate(posed.orientations[self.free], jax.vmap(_right_jacobian)(pose[self.free]))
        return jnp.cross(axes[:, :, None], levers[:, None])


def _right_jacobian(axis_angle: Float[Array, " 3"]) -> Float[Array, "3 3"]:
    """Of SO(3), transposed: row a is the angular velocity in the rotated frame, per unit of component a."""
    derivatives = jnp.moveaxis(jax.jacfwd(geometry.rodrigues)(axis_angle), -1, 0)
    return jnp.sum(jnp.cross(derivatives, geometry.rodrigues(axis_angle)), axis=-2) / 2
