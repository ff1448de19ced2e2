"""The network of a stored MaQ model, and the pure function from its queries to bodies in the camera's axes."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from hpejax import body as bodies
from hpejax import geometry
from hpejax.arrays import safe_unit
from hpejax.errors import require
from hpejax.models.backbones import make_backbone, standardized
from hpejax.models.initializing import initial_variables
from hpejax.models.motion_queries import MotionQueries, Motions
from hpejax.runtime.devices import dtype_of
from hpejax.skeletons.anatomy import SIDES
from hpejax.skeletons.body_trees import SMPLX
from hpejax.tasks.maq.clips import Clip, Lens

_MAPPED = ("head", *(f"{s}_{part}" for part in ("shoulder", "elbow", "wrist", "knee", "ankle", "foot") for s in SIDES))
MAPPED_JOINTS = [SMPLX.joints.index(name) for name in _MAPPED]
_FIRST_EYE = SMPLX.joints.index("left_eyeball")
_NEAREST_METRES = 0.2


class Bodies(NamedTuple):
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


def project(points: Float[Array, "B T Q K 3"], lens: Lens) -> Float[Array, "B T Q K 2"]:
    """Safe for points behind the camera."""
    ahead = points.at[..., 2].max(_NEAREST_METRES)
    return geometry.project_pinhole(ahead, lens.focal[..., None], lens.center[..., None, :])


@dataclasses.dataclass(frozen=True)
class Network:
    """`size` is the width and height of a frame, and `stride` the pixels to a cell of its features."""

    module: MotionQueries
    size: tuple[int, int]
    frames: int
    stride: int

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> Self:
        video, model, backbone = spec["video"], spec["model"], spec["backbone"]
        require(len(video["size"]) == 2, "`config.video.size` takes a width and a height, such as 128,96.")
        require(video["frames"] > 2 and video["fps"] > 0, "`config.video` needs 3 frames or more, and a positive fps.")
        require(backbone["name"] in ("vit", "hybrid"), "`config.backbone.name` is vit or hybrid.")
        require(len(model["layers"]) == 2, "`config.model.layers` takes two numbers, such as 3,2.")
        require(min(model["queries"], model["heads"], *model["layers"]) > 0, "`config.model`'s sizes must be positive.")
        require(
            model["width"] > 4 and not model["width"] % model["heads"], "`config.model.heads` must divide its width."
        )
        (width, height), dtype = video["size"], dtype_of(model)
        module = MotionQueries(
            make_backbone(backbone, (height, width)).clone(dtype=dtype),
            queries=model["queries"],
            width=model["width"],
            heads=model["heads"],
            layers=tuple(model["layers"]),
            joints=len(MAPPED_JOINTS) * model["joint_heatmaps"],
            temporal=model["temporal"],
            dtype=dtype,
        )
        return cls(module, (width, height), video["frames"], backbone["patch"])

    def init(self, key: PRNGKeyArray) -> PyTree:
        return initial_variables(self.module, key, (1, self.frames, *self.size[::-1], 3))

    def to_pixels(self, cells: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
        return cells * self.stride + (np.array(self.size) - 1) / 2

    def to_cells(self, pixels: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
        return (pixels - (np.array(self.size) - 1) / 2) / self.stride

    def posed(self, body: bodies.Body, motions: Motions, lens: Lens) -> Bodies:
        """The network sees how large somebody looks, and from which side. The lens turns that into metres and axes."""
        focal, center = lens.focal[..., None], lens.center[..., None, :]
        depth = focal / self.size[1] * jnp.exp(-motions.log_scale)
        pelvis = geometry.unproject_pinhole(
            self.to_pixels(motions.pelvis)[..., None, :], depth[..., None], focal, center
        )
        ray = safe_unit(jax.lax.stop_gradient(pelvis[..., 0, :]))
        halfway = jnp.stack([-ray[..., 1], ray[..., 0], 0 * depth, 1 + ray[..., 2]], axis=-1)
        facing_camera = geometry.rotation_from_quaternion(halfway) * np.array([1, -1, -1])

        own = geometry.rotation_from_6d(motions.rotations)
        root = jnp.matmul(facing_camera, own[..., 0, :, :], precision="highest")[..., None, :, :]
        eyes = jnp.broadcast_to(jnp.eye(3), (*own.shape[:-3], 2, 3, 3))
        rotations = jnp.concatenate([root, own[..., 1:_FIRST_EYE, :, :], eyes, own[..., _FIRST_EYE:, :, :]], axis=-3)
        joints = bodies.forward_rotations(body, rotations, motions.shape[:, None]).joints
        translation = pelvis - joints[..., :1, :]
        return Bodies(rotations, translation[..., 0, :], joints + translation)

    def __call__(self, variables: PyTree, body: bodies.Body, clips: Clip) -> Candidates:
        motions: Any = self.module.apply(variables["queries"], standardized(clips.images))
        found, leading = self.posed(body, motions, clips.lens), motions.visibility.shape
        corners = self.to_pixels(motions.boxes.reshape(*leading, 2, 2))
        return Candidates(
            confidence=jnp.broadcast_to(jax.nn.sigmoid(motions.confidence)[:, None], leading),
            visibility=jax.nn.sigmoid(motions.visibility),
            boxes=jnp.clip(corners, -0.5, np.array(self.size) - 0.5).reshape(*leading, 4),
            keypoints=project(found.joints, clips.lens),
            joints=found.joints,
            pose=geometry.axis_angle_from_rotation(found.rotations),
            shape=jnp.broadcast_to(motions.shape[:, None], motions.expression.shape),
            expression=motions.expression,
            translation=found.translation,
        )
