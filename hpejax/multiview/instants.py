"""Fuses the views of each instant on its own, so the cameras may move and zoom.

It is a bundle adjustment of one pose and V cameras, started from a lifter's estimates and weakly held to
them. Lengths are in body radii, about 0.45 m.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from hpejax import geometry, ops
from hpejax.arrays import array_function, safe_divide, safe_norm, safe_sqrt, solve_positive, weighted_mean
from hpejax.geometry.robust import cauchy_weights

_DETECTOR_STD = 0.04
LIFTER_STD = 0.15
# How firmly each camera's rotation (within 0.15 rad of the lifter's), scale and shift are held.
_CAMERA_PRECISION = (0.15**-2,) * 3 + (1.0,) * 3
# The Cauchy scale, in the detector's standard deviations, for each Gauss-Newton step.
_OUTLIER_SCALES = (8.0, 4.0, 2.5, 2.5)


class FusedInstants(NamedTuple):
    pose: Float[Array, "N J 3"]
    rotations: Float[Array, "N V 3 3"]  # camera_from_pose
    residuals: Float[Array, "N V J 2"]  # Detected minus projected, in the pose's unit; 0 where missing.


@array_function
def mean_pose(poses: Float[Array, "*batch V J 3"], seen: Bool[Array, "*batch V"]) -> Float[Array, "*batch J 3"]:
    """The mean of the canonical poses of the views that saw somebody, centred and of RMS radius 1."""
    return ops.unit_radius(weighted_mean(ops.center_points(poses), seen[..., None, None], axis=-3))


@array_function
def fuse_instants(
    keypoints: Float[Array, "N V J 3"],
    pose: Float[Array, "N J 3"],
    rotations: Float[Array, "N V 3 3"],
    inverse_distance: Float[Array, ""],
    prior_std: Float[Array, " J"] | None = None,
) -> FusedInstants:
    """Refines a `mean_pose` and each view's rotation against all the views' keypoints.

    `prior_std` is how far each joint may be from where `pose` has it; `LIFTER_STD` by default.
    """
    prior_std = jnp.full(pose.shape[1], LIFTER_STD) if prior_std is None else prior_std
    return jax.vmap(_fuse, (0, 0, 0, None, None))(keypoints, pose, rotations, inverse_distance, prior_std)


def _fuse(keypoints: Array, start: Array, rotations: Array, inverse_distance: Array, prior_std: Array) -> FusedInstants:
    confidence = keypoints[..., 2]

    def project(pose: Array, rotation_deltas: Array) -> tuple[Array, Array, Array]:
        rotated = geometry.rodrigues(rotation_deltas) @ rotations
        points = geometry.rotate(rotated, pose)
        return rotated, points, geometry.project_weak_perspective(points, inverse_distance=inverse_distance)

    def step(state: tuple[Array, Array, Array], outlier_scale: Array) -> tuple[tuple[Array, Array, Array], None]:
        pose, rotation_deltas, image = state
        rotated, points, projected = project(pose, rotation_deltas)
        residuals = image - projected
        tolerance = _DETECTOR_STD * outlier_scale
        weights = (confidence / _DETECTOR_STD) ** 2 * cauchy_weights(safe_norm(residuals), tolerance)

        # The Jacobians of each projected coordinate by its point, then by the camera's rotation, scale and shift.
        identity = jnp.broadcast_to(jnp.eye(2), (*image.shape, 2))
        by_point = jnp.concatenate([identity, -inverse_distance * projected[..., None]], axis=-1)
        by_point /= 1 + inverse_distance * points[..., 2, None, None]
        by_rotation = jnp.cross(points[..., None, :], by_point)
        by_camera = jnp.concatenate([by_rotation, -image[..., None], -identity], axis=-1)
        pose_prior = prior_std[:, None] ** -2, start - pose
        camera_prior = jnp.array(_CAMERA_PRECISION), jnp.pad(-rotation_deltas, ((0, 0), (0, 3)))
        pose_step, camera_step = _solve(
            by_point @ rotated[:, None], by_camera, weights, residuals, pose_prior, camera_prior
        )
        return (
            pose + pose_step,
            rotation_deltas + camera_step[:, :3],
            image * (1 + camera_step[:, None, 3:4]) + camera_step[:, None, 4:],
        ), None

    rotation_deltas = jnp.zeros((len(rotations), 3))
    image = _laid_over(keypoints[..., :2], project(start, rotation_deltas)[2], confidence * prior_std**-2)
    (pose, rotation_deltas, image), _ = jax.lax.scan(step, (start, rotation_deltas, image), jnp.array(_OUTLIER_SCALES))
    rotated, _, projected = project(pose, rotation_deltas)
    return FusedInstants(pose, rotated, jnp.where(confidence[..., None] > 0, image - projected, 0))


def _laid_over(points: Float[Array, "V J 2"], target: Float[Array, "V J 2"], weights: Float[Array, "V J"]) -> Array:
    """The points, zoomed and shifted to the target's size and centre, so that errors are in the target's unit."""

    def center_and_size(x: Array) -> tuple[Array, Array]:
        center = weighted_mean(x, weights[..., None], axis=-2, keepdims=True)
        return center, safe_sqrt(weighted_mean((x - center) ** 2, weights[..., None], (-2, -1), keepdims=True))

    center, size = center_and_size(points)
    target_center, target_size = center_and_size(target)
    return jnp.where(weights[..., None] > 0, (points - center) * safe_divide(target_size, size) + target_center, 0)


def _solve(
    by_pose: Float[Array, "V J 2 3"],
    by_camera: Float[Array, "V J 2 C"],
    weights: Float[Array, "V J"],
    residuals: Float[Array, "V J 2"],
    pose_prior: tuple[Float[Array, "J 1"], Float[Array, "J 3"]],
    camera_prior: tuple[Float[Array, " C"], Float[Array, "V C"]],
) -> tuple[Float[Array, "J 3"], Float[Array, "V C"]]:
    """One Gauss-Newton step. A prior is (precision, the step it wants). Joints are eliminated first (Schur)."""
    views, *_, size = by_camera.shape
    weighted_pose, weighted_camera = (weights[..., None, None] * part for part in (by_pose, by_camera))
    joint_blocks = jnp.einsum("vjia,vjib->jab", weighted_pose, by_pose) + pose_prior[0][..., None] * jnp.eye(3)
    joint_rhs = jnp.einsum("vjia,vji->ja", weighted_pose, residuals) + pose_prior[0] * pose_prior[1]
    camera_blocks = jnp.einsum("vjia,vjib->vab", weighted_camera, by_camera) + jnp.diag(camera_prior[0])
    camera_rhs = jnp.einsum("vjia,vji->va", weighted_camera, residuals) + camera_prior[0] * camera_prior[1]
    coupling = jnp.sum(weighted_pose[..., :, None] * by_camera[..., None, :], axis=2)
    coupling = coupling.transpose(1, 2, 0, 3).reshape(-1, 3, views * size)

    inverse = _inverse_3x3(joint_blocks)
    eliminated = inverse @ coupling
    system = jax.scipy.linalg.block_diag(*camera_blocks) - jnp.einsum("jap,jaq->pq", coupling, eliminated)
    camera_step = solve_positive(system, camera_rhs.ravel() - jnp.einsum("jap,ja->p", eliminated, joint_rhs))
    pose_step = jnp.einsum("jab,jb->ja", inverse, joint_rhs) - eliminated @ camera_step
    return pose_step, camera_step.reshape(views, size)


def _inverse_3x3(symmetric: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 3 3"]:
    adjugate = jnp.cross(jnp.roll(symmetric, -1, axis=-2), jnp.roll(symmetric, -2, axis=-2))
    return adjugate / jnp.sum(symmetric[..., :1, :] * adjugate[..., :1, :], axis=-1, keepdims=True)
