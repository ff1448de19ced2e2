"""The network of a stored MaQ model, and the pure function from its queries to bodies in the camera's axes."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from hpejax import body as bodies
from hpejax import geometry
from hpejax.arrays import safe_unit
from hpejax.models.backbones import make_backbone, standardized
from hpejax.models.initializing import initial_variables
from hpejax.models.motion_queries import MotionQueries, Motions
from hpejax.runtime.devices import dtype_of
from hpejax.skeletons.anatomy import SIDES
from hpejax.skeletons.body_trees import SMPLX
from hpejax.structures.camera import project
from hpejax.tasks.maq.clips import Intrinsics, VideoClip
from hpejax.tasks.maq.spec import MaQSpec

_MAPPED = ("head", *(f"{s}_{part}" for part in ("shoulder", "elbow", "wrist", "knee", "ankle", "foot") for s in SIDES))
MAPPED_JOINTS = [SMPLX.joints.index(name) for name in _MAPPED]
_FIRST_EYE = SMPLX.joints.index("left_eyeball")
_NEAR_PLANE = 0.2  # Metres. It bounds the gradient of a joint that an untrained network puts at the camera.


class QueryBodies(NamedTuple):
    """Each query's body in each frame."""

    rotations: Float[Any, "*batch 55 3 3"]
    translation: Float[Any, "*batch 3"]
    joints: Float[Any, "*batch 55 3"]


class Candidates(NamedTuple):
    """What the queries of one window have found, in the network's pixels and the camera's axes."""

    confidence: Float[Any, "*batch T Q"]  # The same in every frame, as is the shape.
    visibility: Float[Any, "*batch T Q"]
    boxes: Float[Any, "*batch T Q 4"]
    keypoints: Float[Any, "*batch T Q 55 2"]
    joints: Float[Any, "*batch T Q 55 3"]
    pose: Float[Any, "*batch T Q 55 3"]
    shape: Float[Any, "*batch T Q 10"]
    expression: Float[Any, "*batch T Q 10"]
    translation: Float[Any, "*batch T Q 3"]


def project_joints(joints: Float[Array, "B T Q K 3"], intrinsics: Intrinsics) -> Float[Array, "B T Q K 2"]:
    """The pixels of each query's joints, with one camera for each frame."""
    focal = intrinsics.focal[..., None, None, None]
    center = intrinsics.center[..., None, None, :]
    return project(joints, focal, center, near=_NEAR_PLANE)


@dataclasses.dataclass(frozen=True)
class QueryNetwork:
    """`size` is the width and height of a frame, and `stride` the pixels to a cell of its features."""

    module: MotionQueries
    size: tuple[int, int]
    frames: int
    stride: int

    @classmethod
    def from_spec(cls, spec: MaQSpec) -> Self:
        width, height = spec.video.size
        dtype = dtype_of(spec.model.dtype)
        module = MotionQueries(
            make_backbone(spec.backbone, (height, width)).clone(dtype=dtype),
            queries=spec.model.queries,
            width=spec.model.width,
            heads=spec.model.heads,
            layers=spec.model.layers,
            joints=len(MAPPED_JOINTS) if spec.model.joint_heatmaps else 0,
            temporal=spec.model.temporal,
            dtype=dtype,
        )
        return cls(module, spec.video.size, spec.video.frames, spec.backbone.patch)

    def init(self, key: PRNGKeyArray) -> PyTree:
        return initial_variables(self.module, key, (1, self.frames, *self.size[::-1], 3))

    def to_pixels(self, cells: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
        return cells * self.stride + (np.array(self.size) - 1) / 2

    def to_cells(self, pixels: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
        return (pixels - (np.array(self.size) - 1) / 2) / self.stride

    def posed(self, body: bodies.Body, motions: Motions, intrinsics: Intrinsics) -> QueryBodies:
        """The bodies in the camera's axes, from their apparent size and their rotation about the viewing ray."""
        focal = intrinsics.focal[..., None]
        center = intrinsics.center[..., None, :]
        depth = focal / self.size[1] * jnp.exp(-motions.log_scale)
        pelvis = geometry.unproject_pinhole(
            self.to_pixels(motions.pelvis)[..., None, :], depth[..., None], focal, center
        )
        ray = safe_unit(jax.lax.stop_gradient(pelvis[..., 0, :]))
        halfway = jnp.stack([-ray[..., 1], ray[..., 0], 0 * depth, 1 + ray[..., 2]], axis=-1)
        facing_camera = geometry.rotation_from_quaternion(halfway) * np.array([1, -1, -1])

        predicted = geometry.rotation_from_6d(motions.rotations)
        root = jnp.matmul(facing_camera, predicted[..., 0, :, :], precision="highest")[..., None, :, :]
        eyes = jnp.broadcast_to(jnp.eye(3), (*predicted.shape[:-3], 2, 3, 3))
        rotations = jnp.concatenate(
            [root, predicted[..., 1:_FIRST_EYE, :, :], eyes, predicted[..., _FIRST_EYE:, :, :]], axis=-3
        )
        joints = bodies.forward_rotations(body, rotations, motions.shape[:, None]).joints
        translation = pelvis - joints[..., :1, :]
        return QueryBodies(rotations, translation[..., 0, :], joints + translation)

    def __call__(self, variables: PyTree, body: bodies.Body, clips: VideoClip) -> Candidates:
        """Every query's person in a batch of clips."""
        motions: Any = self.module.apply(variables["queries"], standardized(clips.images))
        found = self.posed(body, motions, clips.intrinsics)
        leading = motions.visibility.shape
        corners = self.to_pixels(motions.boxes.reshape(*leading, 2, 2))
        return Candidates(
            confidence=jnp.broadcast_to(jax.nn.sigmoid(motions.confidence)[:, None], leading),
            visibility=jax.nn.sigmoid(motions.visibility),
            boxes=jnp.clip(corners, -0.5, np.array(self.size) - 0.5).reshape(*leading, 4),
            keypoints=project_joints(found.joints, clips.intrinsics),
            joints=found.joints,
            pose=geometry.axis_angle_from_rotation(found.rotations),
            shape=jnp.broadcast_to(motions.shape[:, None], motions.expression.shape),
            expression=motions.expression,
            translation=found.translation,
        )
