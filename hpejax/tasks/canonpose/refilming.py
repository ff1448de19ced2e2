"""Self-training on multi-view pseudo-labels, reprojected into random views. This stage is not in the paper.

All the views of an instant give a far better pose than one does. Those poses are augmented, projected into new
cameras with the detector's own residuals as noise, and used as targets. No 3D label is involved.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from hpejax import geometry, multiview
from hpejax.arrays import safe_divide, safe_norm, weighted_mean
from hpejax.errors import require
from hpejax.ops.randomness import choose, pick, uniforms
from hpejax.protocols import Loss
from hpejax.runtime import devices
from hpejax.tasks.canonpose import frame
from hpejax.tasks.canonpose.networks import Networks
from hpejax.tasks.canonpose.supervision import SupervisedViews, supervise, vary_poses


class Reconstructions(NamedTuple):
    """Fused instants, with poses in the canonical frame."""

    pose: Float[Array, "B J 3"]
    rotations: Float[Array, "B V 3 3"]
    residuals: Float[Array, "B V J 2"]
    confidence: Float[Array, "B V J"]


def reconstruct(
    networks: Networks, variables: Mapping[str, PyTree], keypoints: Float[np.ndarray, "N V J 3"]
) -> Reconstructions:
    """Fuses the views of each instant, and rotates each pose so that its trunk lies as the mean pose's does."""

    @jax.jit
    def fuse(variables: PyTree, keypoints: Array) -> multiview.FusedInstants:
        lifted = networks.lift_once(variables, keypoints)
        pose = multiview.mean_pose(lifted.pose, jnp.any(keypoints[..., 2] > 0, axis=-1))
        return multiview.fuse_instants(keypoints, pose, lifted.rotation, lifted.inverse_distance)

    fused = devices.map_rows(lambda rows: fuse(variables, rows), keypoints, per_device=1024)
    template = frame.symmetric_mean(fused.pose, networks.skeleton)
    canonical_from_fused = frame.trunk_rotations(fused.pose, template, networks.skeleton)
    pose = fused.pose @ canonical_from_fused.mT
    rotations = fused.rotations @ canonical_from_fused[:, None].mT
    return Reconstructions._make((pose, rotations, fused.residuals, keypoints[..., 2]))


@dataclasses.dataclass(frozen=True)
class RefilmingLoss:
    """The loss of the `refilm` stage.

    Attributes:
        copies: how many images are made of each row.
        real_share: the share of images that are a real view, as it was detected.
        limb_swaps, bone_spread: `vary_poses`'s `limb_swaps` and `bone_std`.
    """

    networks: Networks
    copies: int
    real_share: float
    limb_swaps: float
    bone_spread: float

    def __post_init__(self) -> None:
        require(self.copies > 0, f"`config.refilm.copies` must be positive, not {self.copies}.")

    def __call__(self, variables: Mapping[str, PyTree], batch: Reconstructions, key: PRNGKeyArray) -> Loss:
        batch = jax.tree.map(lambda x: jnp.concatenate([x] * self.copies), batch)
        rows = jnp.arange(len(batch.pose))
        seen = jnp.any(batch.confidence > 0, axis=-1)
        key, vary_key = jax.random.split(key)
        choice, azimuth, real, flip = uniforms(key, rows.shape, seen.shape[1:], (1,), (), ())
        rotation, residuals, confidence = (x[rows, pick(choice, seen)] for x in batch[1:])

        # Cameras are held roughly level, so the mean of their y axes is close to the vertical.
        down = weighted_mean(batch.rotations[:, :, 1], seen[..., None], axis=1)
        skeleton = self.networks.skeleton
        invented = (
            vary_poses(vary_key, batch.pose, skeleton, limb_swaps=self.limb_swaps, bone_std=self.bone_spread),
            rotation @ geometry.rodrigues(2 * jnp.pi * azimuth * safe_divide(down, safe_norm(down)[:, None])),
            jnp.roll(residuals, 1, axis=0),
            jnp.roll(confidence, 1, axis=0),
        )
        detected = batch.pose, rotation, residuals, confidence
        pose, rotation, residuals, confidence = choose(real < self.real_share, detected, invented)

        in_camera = geometry.rotate(rotation, pose)
        inverse_distance = jax.lax.stop_gradient(self.networks.inverse_distance(variables))
        image = geometry.project_weak_perspective(in_camera, inverse_distance=inverse_distance) + residuals
        examples = SupervisedViews(jnp.concatenate([image, confidence[..., None]], axis=-1), in_camera, pose)
        return Loss.of(supervise(self.networks, variables, examples, flip < 0.5)[1])
