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
from hpejax.body.solver import Fit, Problem
from hpejax.skeletons import Skeleton

_TRUNK = ("pelvis", "thorax", "left_hip", "right_hip", "left_shoulder", "right_shoulder")
_HEADINGS = np.radians([0, 90, 180, 270])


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
    """Fits each pose alone, in any orientation.

    Args:
        joints: in metres. One that is NaN or has weight 0 is left out.
        skeleton: what they are. Those without a place on the body are left out.
        shape: held fixed if given; otherwise ten coefficients are fitted too.
        noise: the joints' usual error in metres. The larger it is, the more the pose prior counts.
    """
    markers = _markers(body, skeleton, "joints", joints)
    trunk = np.where(np.isin(markers.names, _TRUNK), 10, 1)

    def fit(joints: Array, weights: Array, shape: Array) -> Fit:
        problem = Problem(body, markers, shape, lambda points: points - joints, weights, noise)
        usual = problem.usual_positions()
        rotation = geometry.fit_similarity(usual, joints, weights=weights * trunk).rotation
        pelvis = weighted_mean(joints - geometry.rotate(rotation, usual), weights[:, None], axis=0)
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
    """Fits pixels seen by a pinhole camera; the result is in its axes. See `fit_3d` for the options.

    One image leaves each limb's depth open, so the result is the likeliest pose of those that fit, from four
    starting headings.
    """
    markers = _markers(body, skeleton, "keypoints", keypoints)

    def fit(rays: Array, weights: Array, shape: Array) -> Fit:
        def from_heading(heading: Array) -> tuple[Fit, Array]:
            rotation, pelvis = _start_in_view(usual, rays, weights, heading)
            return problem.solve(rotation, pelvis, iterations)

        problem = Problem(body, markers, shape, lambda points: _in_view(points) - rays, weights, noise)
        usual = problem.usual_positions()
        distance = _start_in_view(usual, rays, weights, jnp.zeros(()))[1][2]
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


def _in_view(points: Float[Array, "K 3"]) -> Float[Array, "K 2"]:
    return points[:, :2] / jnp.maximum(points[:, 2:], 0.1)


def _start_in_view(usual: Array, rays: Array, weights: Array, heading: Array) -> tuple[Array, Array]:
    """The root's rotation and place at which the usual pose, seen from this side, best covers the rays."""
    rotation = geometry.rodrigues(heading * jnp.array([0, 1, 0])) * jnp.array([[1], [-1], [-1]])
    model = geometry.rotate(rotation, usual)[:, :2]
    middle, seen_middle = (weighted_mean(points, weights[:, None], axis=0) for points in (model, rays))
    model, seen = (jnp.sqrt(weights)[:, None] * points for points in (model - middle, rays - seen_middle))
    (xx, xy), (yx, yy) = model.T @ seen
    roll = geometry.rodrigues(jnp.arctan2(xy - yx, xx + yy) * jnp.array([0, 0, 1]))
    distance = jnp.maximum(safe_divide(safe_norm(model.ravel()), safe_norm(seen.ravel())), 0.5)
    return roll @ rotation, jnp.append(distance * seen_middle - roll[:2, :2] @ middle, distance)
