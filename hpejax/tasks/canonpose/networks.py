"""The networks of a stored CanonPose model, and the pure function that runs them."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from hpejax import geometry, ops
from hpejax.models import Lifted, Lifter, Morpher
from hpejax.models.initializing import initial_variables
from hpejax.runtime.devices import dtype_of
from hpejax.skeletons import Skeleton
from hpejax.tasks.canonpose.spec import CanonPoseSpec


@dataclasses.dataclass(frozen=True)
class Networks:
    """A lifter, behind an optional morpher.

    Attributes:
        flips: the lifter was trained on mirror images too, so averaging over both is more accurate.
    """

    lifter: Lifter
    morpher: Morpher | None
    flips: bool

    @classmethod
    def from_spec(cls, spec: CanonPoseSpec) -> Self:
        """The modules that a spec describes."""
        dtype = dtype_of(spec.lifter.dtype)
        fields = dataclasses.asdict(spec.lifter)
        fields["dtype"] = dtype
        lifter = Lifter(spec.skeleton, **fields)
        morpher = Morpher(spec.skeleton, width=spec.morpher.width, dtype=dtype) if spec.morpher else None
        return cls(lifter, morpher, spec.flips)

    @property
    def skeleton(self) -> Skeleton:
        return self.lifter.skeleton

    def init(self, key: PRNGKeyArray) -> dict[str, PyTree]:
        """Each network's initial variables, under its name."""
        shape = (1, len(self.skeleton), 3)
        modules = {"lifter": self.lifter, "morpher": self.morpher}
        return {name: initial_variables(module, key, shape) for name, module in modules.items() if module}

    def morph(self, variables: Mapping[str, PyTree], keypoints: Float[Array, "*batch J 3"]) -> Array:
        """The keypoints that the lifter is given. A view with too few joints to show a pose is emptied."""
        keypoints = jnp.where(ops.has_pose(keypoints[..., :2], keypoints[..., 2])[..., None, None], keypoints, 0)
        return jnp.asarray(self.morpher.apply(variables["morpher"], keypoints)) if self.morpher else keypoints

    def lift_once(self, variables: Mapping[str, PyTree], keypoints: Float[Array, "*batch J 3"]) -> Lifted:
        """The lifter alone, as training runs it."""
        return Lifted(*self.lifter.apply(variables["lifter"], keypoints))

    def inverse_distance(self, variables: Mapping[str, PyTree]) -> Float[Array, ""]:
        """The cameras' learnt inverse distance, in body radii; 0 without perspective."""
        return self.lift_once(variables, jnp.zeros((len(self.skeleton), 3))).inverse_distance

    def lift(self, variables: Mapping[str, PyTree], keypoints: Float[Array, "*batch J 3"]) -> Lifted:
        """The best estimate from morphed keypoints."""
        lifted = self.lift_once(variables, keypoints)
        if not self.flips:
            return lifted
        mirrored = self.lift_once(variables, ops.flip_points(keypoints, self.skeleton.mirror))
        joints = ops.unit_radius(lifted.in_camera + ops.flip_points(mirrored.in_camera, self.skeleton.mirror))
        return lifted._replace(pose=geometry.rotate(lifted.rotation.mT, joints))
