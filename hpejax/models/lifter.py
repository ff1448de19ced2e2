"""CanonPose's lifting network (Wandt et al., CVPR 2021)."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax import geometry, ops
from hpejax.arrays import safe_norm
from hpejax.models.residual import GatedBlock, PlainBlock, dense
from hpejax.skeletons import Skeleton

BLOCKS = {"plain": PlainBlock, "gated": GatedBlock}
ROTATIONS = {"axis_angle": (3, geometry.rodrigues), "6d": (6, geometry.rotation_from_6d)}

# Keeps the learnt camera more than three body radii away.
_MAX_INVERSE_DISTANCE = 0.3


class Lifted(NamedTuple):
    """A pose of RMS radius 1 in a frame that no camera defines, and the camera that saw it."""

    pose: Float[Array, "*batch J 3"]
    rotation: Float[Array, "*batch 3 3"]  # camera_from_canonical
    inverse_distance: Float[Array, ""]  # One for all cameras, in body radii; 0 without perspective.

    @property
    def in_camera(self) -> Float[Array, "*batch J 3"]:
        return geometry.rotate(self.rotation, self.pose)


class Lifter(nn.Module):
    """From one view's keypoints to a canonical pose and a rotation, by a shared trunk and two branches.

    The defaults are the published network. The collection `frame` is set after training: `handedness` is -1
    if the network learnt the depth mirror, and `upright` rotates its canonical pose to face the camera.

    Attributes:
        block, rotation: keys of `BLOCKS` and `ROTATIONS`.
        center_on_root: centre the input on the root and scale it to unit norm, as published. Otherwise it is
            centred on the mean of its joints and scaled to unit RMS.
        use_confidence: otherwise the network is told only which joints are present.
        limb_features: also give it each limb's vector and length.
        perspective: learn how far the cameras stand from the person.
    """

    skeleton: Skeleton
    width: int = 1024
    shared_blocks: int = 1
    pose_blocks: int = 2
    rotation_blocks: int = 2
    block: str = "plain"
    rotation: str = "axis_angle"
    center_on_root: bool = True
    use_confidence: bool = True
    limb_features: bool = False
    perspective: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, keypoints: Float[Array, "*batch J 3"]) -> Lifted:
        """Lifts x, y (in any unit, about any origin) and confidence."""
        joints = len(self.skeleton)
        if keypoints.shape[-2:] != (joints, 3):
            raise ValueError(f"Lifter: `keypoints` must have shape (..., {joints}, 3), not {keypoints.shape}")
        batch = keypoints.shape[:-2]

        def blocks(x: Array, count: int, name: str) -> Array:
            for index in range(count):
                x = BLOCKS[self.block](self.dtype, name=f"{name}_{index}")(x)
            return x

        features = self._features(keypoints.reshape(-1, joints, 3))
        shared = blocks(dense(features, self.width, self.dtype, "embed"), self.shared_blocks, "shared")
        pose = dense(blocks(shared, self.pose_blocks, "pose"), 3 * joints, jnp.float32, "pose_head")
        size, to_matrix = ROTATIONS[self.rotation]
        rotation = dense(blocks(shared, self.rotation_blocks, "rotation"), size, jnp.float32, "rotation_head")

        pose = pose.reshape(*batch, 3, joints).mT
        pose = ops.unit_radius(pose if self.root else ops.center_points(pose))
        distance = self.param("distance", nn.initializers.zeros, ()) if self.perspective else jnp.zeros(())
        raw = Lifted(pose, to_matrix(rotation.reshape(*batch, size)), _MAX_INVERSE_DISTANCE * jnp.tanh(distance))
        return self._in_frame(raw)

    @property
    def root(self) -> tuple[int, ...]:
        """The joints on which input and output are centred; none stands for the mean of all."""
        return self.skeleton.root if self.center_on_root else ()

    def observe(self, keypoints: Float[Array, "*batch J 3"]) -> tuple[Float[Array, "*batch J 2"], Array]:
        """Normalised coordinates and confidence, as the network and its losses see them."""
        confidence = keypoints[..., 2].astype(jnp.float32)
        if not self.use_confidence:
            confidence = (confidence > 0).astype(jnp.float32)
        return ops.normalize_keypoints(keypoints[..., :2], confidence, root=self.root), confidence

    def _features(self, keypoints: Float[Array, "B J 3"]) -> Float[Array, "B F"]:
        points, confidence = self.observe(keypoints)
        if self.center_on_root:
            points = points * (2 * len(self.skeleton)) ** -0.5
        features = [points[..., 0], points[..., 1], confidence]
        if self.limb_features and self.skeleton.limbs:
            starts, ends = jnp.array(self.skeleton.limbs).T
            seen = (confidence[:, starts] > 0) & (confidence[:, ends] > 0)
            limbs = 2 * (points[:, ends] - points[:, starts]) * seen[..., None]
            features += [limbs[..., 0], limbs[..., 1], safe_norm(limbs), confidence == 0]
        return jnp.concatenate(features, axis=-1)

    def _in_frame(self, raw: Lifted) -> Lifted:
        handedness = self.variable("frame", "handedness", jnp.ones, ()).value
        upright = self.variable("frame", "upright", jnp.eye, 3).value
        mirror = jnp.ones(3).at[2].set(handedness)
        return Lifted(
            geometry.rotate(upright, raw.pose * mirror),
            geometry.rotate(upright, mirror[:, None] * raw.rotation * mirror),
            raw.inverse_distance * handedness,
        )
