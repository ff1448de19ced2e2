"""The self-supervised objective: every view's pose must explain every other view."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from hpejax import geometry, losses, ops
from hpejax.arrays import safe_norm, weighted_mean
from hpejax.errors import require
from hpejax.models import Lifted, Lifter
from hpejax.ops.randomness import choose, pick, uniforms
from hpejax.protocols import Loss
from hpejax.tasks.canonpose.networks import Networks


class MultiViewBatch(NamedTuple):
    """Instants, each with all its views."""

    keypoints: Float[Array, "B V J 3"]
    rig: Int[Array, " B"] | None  # -1 where the cameras move; None if they all do.


@dataclasses.dataclass(frozen=True)
class ConsistencyLoss:
    """The loss of the `lift` stage. A term of weight 0 is not computed.

    As in the official code, the view and camera terms are means over rows and targets, summed over sources.

    Attributes:
        view, camera: "mixing", or the paper's ablation "equality".
        turn_weight: for the term that is not in the paper; see `_turn_term`.
    """

    networks: Networks
    view: str
    view_weight: float
    camera: str
    camera_weight: float
    turn_weight: float
    bone_weight: float

    def __post_init__(self) -> None:
        for key, value in (("view", self.view), ("camera", self.camera)):
            require(value in ("mixing", "equality"), f"`config.loss.{key}` is mixing or equality, not {value}.")
        require(
            self.networks.skeleton.limbs or not self.bone_weight,
            "`config.loss.bone_weight` needs limbs. List them in a JSON file given as `config.data.skeleton`.",
        )

    def __call__(self, variables: Mapping[str, PyTree], batch: MultiViewBatch, key: PRNGKeyArray) -> Loss:
        rows, views = batch.keypoints.shape[:2]
        flip, shuffle, view_choice, azimuth = uniforms(key, (rows,), (), (), (views,), ())
        keypoints = batch.keypoints
        flipped = (flip < 0.5) & self.networks.flips
        if self.networks.flips:
            mirrored = ops.flip_points(keypoints, self.networks.skeleton.mirror)
            keypoints = choose(flipped, mirrored, keypoints)

        lifted = self.networks.lift_once(variables, keypoints)
        targets = reprojection_targets(self.networks.lifter, keypoints, lifted.inverse_distance)
        errors = losses.view_mixed_reprojection(lifted.pose, lifted.rotation, **targets)
        seen = jnp.any(keypoints[..., 2] > 0, axis=-1)
        pairs = seen_pairs(seen)

        terms = {"reprojection": weighted_mean(jnp.diagonal(errors, axis1=1, axis2=2), seen)}
        if self.view_weight:
            if self.view == "equality":
                errors = _squared_difference(lifted.pose[:, :, None], lifted.pose[:, None])
            terms["view"] = self.view_weight * views * weighted_mean(errors, pairs)
        if self.camera_weight and batch.rig is not None:
            # A flipped row is seen by the rig's mirror image, which is another rig.
            partner = partners(shuffle, 2 * batch.rig + flipped)
            usable = pairs & pairs[partner] & ((partner != jnp.arange(rows)) & (batch.rig >= 0))[:, None, None]
            errors = self._camera_errors(lifted, lifted.rotation[partner], targets)
            terms["camera"] = self.camera_weight * views * weighted_mean(errors, usable)
        if self.turn_weight:
            terms["turn"] = self.turn_weight * self._turn_term(
                variables, lifted, keypoints[..., 2], pick(view_choice, seen), 2 * jnp.pi * azimuth
            )
        if self.bone_weight:
            terms["bone"] = self.bone_weight * self._bone_term(lifted.pose, seen)
        return Loss.of(terms)

    def _camera_errors(self, lifted: Lifted, others: Array, targets: Mapping[str, Any]) -> Float[Array, "B V V"]:
        if self.camera == "mixing":
            return losses.camera_mixed_reprojection(lifted.pose, lifted.rotation, others, **targets)
        return _squared_difference(*(r[:, None] @ r[:, :, None].mT for r in (lifted.rotation, others)))

    def _turn_term(
        self, variables: Mapping[str, PyTree], lifted: Lifted, confidence: Array, view: Array, angle: Array
    ) -> Array:
        """Rotates one view's own prediction about the vertical, and asks the lifter to recover that rotation.

        With two cameras, view mixing alone settles on a rotation that cannot tell front from back.
        """
        rows = jnp.arange(len(view))
        pose, rotation, inverse_distance = jax.lax.stop_gradient(
            (lifted.pose[rows, view], lifted.rotation[rows, view], lifted.inverse_distance)
        )
        rotated = geometry.rotate(
            geometry.rodrigues(angle[:, None] * jnp.array([0.0, 1.0, 0.0])), geometry.rotate(rotation, pose)
        )
        image = geometry.project_weak_perspective(rotated, inverse_distance=inverse_distance)
        again = self.networks.lift_once(variables, jnp.concatenate([image, confidence[rows, view, :, None]], -1))
        return jnp.mean(losses.joint_distance(geometry.rotate(again.rotation, pose), rotated))

    def _bone_term(self, poses: Float[Array, "B V J 3"], seen: Bool[Array, "B V"]) -> Array:
        """With no labels to give the limbs' lengths, the batch's mean proportions stand in."""
        limbs = self.networks.skeleton.limbs
        starts, ends = jnp.array(limbs).T
        lengths = weighted_mean(safe_norm(poses[..., ends, :] - poses[..., starts, :]), seen[..., None], axis=(0, 1))
        return weighted_mean(losses.bone_length_error(poses, jax.lax.stop_gradient(lengths), limbs), seen)


def reprojection_targets(lifter: Lifter, keypoints: Array, inverse_distance: Array) -> dict[str, Any]:
    """The arguments of the reprojection losses that follow the poses and rotations."""
    points, confidence = lifter.observe(keypoints)
    has_root = jnp.all(confidence[..., list(lifter.root)] > 0, axis=-1) & bool(lifter.root)
    return {"keypoints": points, "confidence": confidence, "recenter": ~has_root, "inverse_distance": inverse_distance}


def seen_pairs(seen: Bool[Array, "B V"]) -> Bool[Array, "B V V"]:
    """The pairs of different views that both show the person."""
    return seen[:, :, None] & seen[:, None] & ~jnp.eye(seen.shape[1], dtype=bool)


def partners(shuffle: Float[Array, " B"], groups: Int[Array, " B"]) -> Int[Array, " B"]:
    """For each row, the next of its group in the order of `shuffle`, cyclically."""
    order = jnp.lexsort((shuffle, groups))
    ordered = groups[order]
    places = jnp.arange(len(groups))
    group_start = jax.lax.cummax(jnp.where(ordered != jnp.roll(ordered, 1), places, 0))
    following = jnp.where(ordered == jnp.roll(ordered, -1), (places + 1) % len(groups), group_start)
    return jnp.zeros_like(order).at[order].set(order[following])


def _squared_difference(first: Array, second: Array) -> Array:
    return jnp.mean(jnp.sum((first - second) ** 2, axis=-1), axis=-1)
