"""The open body, fitted to one person's joints."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpejax import body as bodies
from hpejax import skeletons
from hpejax.errors import require
from hpejax.skeletons import Skeleton

_JOINT_NOISE = 0.015  # Metres.


class BodyFit(NamedTuple):
    """`scale` times the `body` in these `poses` is the person, in metres. A frame with nobody has a pose of NaN."""

    body: bodies.Body
    poses: bodies.Fit
    scale: float
    has_toes: bool

    def angles(self) -> dict[str, Float[np.ndarray, " T"]]:
        """`body.joint_angles` in degrees, without the ankles if no toes were detected."""
        found = bodies.joint_angles(self.body, self.poses.pose)
        return {name: np.asarray(angle) for name, angle in found.items() if self.has_toes or "ankle" not in name}


def fit_body(joints: Float[np.ndarray, "T J 3"], skeleton: Skeleton) -> BodyFit:
    """Fits one shape, and a pose for each frame, to joints in metres."""
    require(np.isfinite(joints).any(), "There is nobody in the input to fit a body to.")
    body = bodies.load("open_smpl_lowpoly")
    rest = np.asarray(bodies.forward_joints(body, jnp.zeros((len(body.parents), 3)), jnp.zeros(0)))
    # The body is an adult of typical size, so a child is fitted as one and scaled back.
    adult = skeletons.stature(rest, Skeleton.from_names(body.joint_names))
    scale = float(np.nanmedian(skeletons.stature(joints, skeleton)) / adult)
    has_toes = {"left_big_toe", "right_big_toe"} <= set(skeleton.joints)
    return BodyFit(body, bodies.fit_motion(body, joints / scale, skeleton, noise=_JOINT_NOISE), scale, has_toes)
