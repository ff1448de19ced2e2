"""A body model as a pytree."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float, Int


class Points(NamedTuple):
    """Points of the body at rest. The point is the last axis, as that is the one to vectorise over."""

    template: Float[Array, "3 N"]
    shape_basis: Float[Array, "S 3 N"]
    expression_basis: Float[Array, "E 3 N"]


class Skin(NamedTuple):
    """Points that follow the bones."""

    points: Points
    weights: Float[Array, "J N"]
    pose_basis: Float[Array, "C 3 N"] | None  # None where the model has no pose correctives.

    def select(self, indices: Sequence[int] | np.ndarray) -> Self:
        return jax.tree.map(lambda array: array[..., np.asarray(indices, int)], self)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Body:
    """Pass it to jitted code as an argument, so that its arrays do not become constants of the program.

    Attributes:
        joints: the kinematic joints. The joint regressor is folded in, so they need no vertex.
        landmarks, landmark_mix: the few vertices behind the extra joints, and each extra joint's share of them.
        hand_components, hand_mean: left, then right; None for SMPL.
        extra_joint_anchors: the joint that moves each extra joint most.
        is_open: whether this is the open body, whose shapes and vertices are not those of the licensed models.
    """

    joints: Points
    mesh: Skin
    faces: Int[Array, "F 3"]
    landmarks: Skin
    landmark_mix: Float[Array, "L N"]
    hand_components: Float[Array, "2 K 15 3"] | None
    hand_mean: Float[Array, "30 3"] | None
    joint_names: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    parents: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    extra_joint_names: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    extra_joint_anchors: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    is_open: bool = dataclasses.field(metadata={"static": True})

    def select_vertices(self, indices: Sequence[int] | np.ndarray) -> Self:
        """The same body with only these vertices and no faces, at that share of the cost. Its joints all stay."""
        count = self.mesh.weights.shape[-1]
        if not all(-count <= index < count for index in indices):
            raise ValueError(f"select_vertices: `indices` must be those of the {count} vertices")
        return dataclasses.replace(self, mesh=self.mesh.select(indices), faces=self.faces[:0])

    def __repr__(self) -> str:
        return f"Body({len(self.joint_names)} joints, is_open={self.is_open})"
