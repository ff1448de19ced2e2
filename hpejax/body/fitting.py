"""Fits a body to 3D joints or 2D keypoints."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax import geometry
from hpejax.arrays import Scalar, array_function, safe_divide, safe_norm, weighted_mean
from hpejax.body.markers import Markers
from hpejax.body.model import Body
from hpejax.body.solver import Fit, PoseProblem
from hpejax.skeletons import Skeleton
from hpejax.structures.camera import project

_TRUNK = ("pelvis", "thorax", "left_hip", "right_hip", "left_shoulder", "right_shoulder")
_TRUNK_WEIGHT = 10  # The trunk is nearly rigid, so it decides the first rotation of the root.
_HEADINGS = np.radians([0, 90, 180, 270])
_NEAR_PLANE = 0.1  # Metres. A trial step may put a limb behind the camera.
_MIN_START_DISTANCE = 0.5  # Metres. Keeps the whole body in front of the camera.


@array_function
def fit_3d(
    body: Body,
    joints: Float[Array, "*batch K 3"],
    skeleton: Skeleton,
    *,
    weights: Float[Array, "*#batch K"] | None = None,
    shape: Float[Array, "*#batch S"] | None = None,
    noise: Scalar = 0.01,
    iterations: int = 20,
) -> Fit:
    """Fits the body to 3D joints: inverse kinematics by Levenberg-Marquardt, each pose alone, in any orientation.

    Args:
        joints: in metres. One that is NaN or has weight 0 is left out.
        skeleton: what they are. Those without a place on the body are left out.
        weights: of each joint's pseudo-Huber loss; by default 1.
        shape: held fixed if given; otherwise ten coefficients are fitted too.
        noise: the joints' typical error in metres. The larger it is, the more the pose prior counts.
        iterations: the solver takes exactly so many steps.

    Returns:
        The arguments of `forward`, and the mean residual in metres.
    """
    markers = _markers(body, skeleton, "joints", joints)
    trunk = np.where(np.isin(markers.names, _TRUNK), _TRUNK_WEIGHT, 1)

    def fit(joints: Array, weights: Array, shape: Array) -> Fit:
        problem = PoseProblem(body, markers, shape, lambda points: points - joints, weights, noise)
        mean_pose = problem.mean_positions()
        rotation = geometry.fit_similarity(mean_pose, joints, weights=weights * trunk).rotation
        pelvis = weighted_mean(joints - geometry.rotate(rotation, mean_pose), weights[:, None], axis=0)
        return problem.solve(rotation, pelvis, iterations)[0]

    return _for_each(fit, joints.shape[:-2], *_targets(markers, joints, weights), shape=shape)


@array_function
def fit_2d(
    body: Body,
    keypoints: Float[Array, "*batch K 2"],
    skeleton: Skeleton,
    focal: Float[Array, "*#batch"],
    center: Float[Array, "*#batch 2"],
    *,
    weights: Float[Array, "*#batch K"] | None = None,
    shape: Float[Array, "*#batch S"] | None = None,
    noise: Scalar = 0.01,
    iterations: int = 30,
) -> Fit:
    """Fits the body to the keypoints of a pinhole camera. See `fit_3d` for the options.

    One image leaves each limb's depth open, so the result is the likeliest pose of those that fit, from four
    starting headings.

    Args:
        keypoints: in pixels.
        focal, center: the intrinsics: the focal length and the principal point, in pixels.

    Returns:
        The arguments of `forward` in the camera's axes, and the mean reprojection error in pixels.
    """
    markers = _markers(body, skeleton, "keypoints", keypoints)

    def fit(rays: Array, weights: Array, shape: Array) -> Fit:
        def from_heading(heading: Array) -> tuple[Fit, Array]:
            rotation, pelvis = _start_in_view(mean_pose, rays, weights, heading)
            return problem.solve(rotation, pelvis, iterations)

        def residuals(points: Array) -> Array:
            return project(points, focal=1, center=0, near=_NEAR_PLANE) - rays

        problem = PoseProblem(body, markers, shape, residuals, weights, noise)
        mean_pose = problem.mean_positions()
        distance = _start_in_view(mean_pose, rays, weights, jnp.zeros(()))[1][2]
        problem = dataclasses.replace(problem, noise=noise / distance)
        fits, costs = jax.vmap(from_heading)(jnp.asarray(_HEADINGS))
        return jax.tree.map(lambda field: field[jnp.argmin(costs)], fits)

    rays = (keypoints - center[..., None, :]) / focal[..., None, None]
    result = _for_each(fit, rays.shape[:-2], *_targets(markers, rays, weights), shape=shape)
    return result._replace(error=result.error * focal)


def _markers(body: Body, skeleton: Skeleton, name: str, targets: Array) -> Markers:
    if targets.shape[-2] != len(skeleton):
        raise ValueError(f"`{name}` has {targets.shape[-2]} joints, but `skeleton` has {len(skeleton)}")
    return Markers.of(body, skeleton)


def _targets(markers: Markers, targets: Array, weights: Array | None) -> tuple[Array, Array]:
    known = jnp.isfinite(targets).all(axis=-1)
    weights = jnp.where(known, 1.0 if weights is None else weights, 0)
    return jnp.where(known[..., None], targets, 0)[..., markers.indices, :], weights[..., markers.indices]


def _for_each(fit: Callable[..., Fit], batch: tuple[int, ...], *arrays: Array, shape: Array | None) -> Fit:
    for _ in batch:
        fit = jax.vmap(fit)
    return fit(*arrays, None if shape is None else jnp.broadcast_to(shape, (*batch, shape.shape[-1])))


def _start_in_view(mean_pose: Array, rays: Array, weights: Array, heading: Array) -> tuple[Array, Array]:
    """The root's rotation and position at which the prior's mean pose, seen from this side, best covers the rays."""
    rotation = geometry.rodrigues(heading * jnp.array([0, 1, 0])) * jnp.array([[1], [-1], [-1]])
    model = geometry.rotate(rotation, mean_pose)[:, :2]
    middle, seen_middle = (weighted_mean(points, weights[:, None], axis=0) for points in (model, rays))
    model, seen = (jnp.sqrt(weights)[:, None] * points for points in (model - middle, rays - seen_middle))
    (xx, xy), (yx, yy) = model.T @ seen
    roll = geometry.rodrigues(jnp.arctan2(xy - yx, xx + yy) * jnp.array([0, 0, 1]))
    distance = jnp.maximum(safe_divide(safe_norm(model.ravel()), safe_norm(seen.ravel())), _MIN_START_DISTANCE)
    return roll @ rotation, jnp.append(distance * seen_middle - roll[:2, :2] @ middle, distance)
