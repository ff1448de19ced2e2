"""Levenberg-Marquardt for one pose, with a pseudo-Huber loss on the residuals and a prior on pose and shape."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax import geometry
from hpejax.arrays import Scalar, safe_norm, solve_positive, weighted_mean
from hpejax.body.markers import Markers
from hpejax.body.model import Body
from hpejax.body.posing import Posed, forward
from hpejax.body.prior import pose_prior
from hpejax.geometry.robust import pseudo_huber, pseudo_huber_weights

_FITTED_SHAPES = 10
_HUBER_SCALE = 3.0  # In units of the noise. Residuals past it count linearly.
_HINGE_STD = np.radians(2)  # How far a knee or an elbow bends backwards.
# Stiff hinges trap a limb that starts with the wrong twist, so they start loose and stiffen over a share of the steps.
_LOOSE_HINGE_STD = np.radians(45)
_STIFFENING_SHARE = 0.4
# The damping starts high, as the start is far off. It shrinks after a step that lowers the cost, and grows otherwise.
_START_DAMPING = 30
_MIN_DAMPING = 0.1
_DAMPING_DECREASE = 4
_DAMPING_INCREASE = 8


class Fit(NamedTuple):
    """The arguments of `forward`, and the mean distance left to the targets, in their unit."""

    pose: Float[Array, "*batch J 3"]
    shape: Float[Array, "*batch S"]
    translation: Float[Array, "*batch 3"]
    error: Float[Array, "*batch"]


@dataclasses.dataclass(frozen=True)
class PoseProblem:
    """The unknowns are one vector: the free joints' axis-angles, the pelvis's position, and the shape if not given.

    Attributes:
        residuals: each marker's difference from its target, given the markers' positions.
        noise: the typical size of a residual.
    """

    body: Body
    markers: Markers
    shape: Float[Array, " S"] | None
    residuals: Callable[[Float[Array, "K 3"]], Float[Array, "K D"]]
    weights: Float[Array, " K"]
    noise: Scalar

    def mean_positions(self) -> Float[Array, "K 3"]:
        """The markers in the prior's mean pose, with the pelvis at the origin."""
        return self._positions(jnp.asarray(self._prior()[0]))

    def solve(self, rotation: Float[Array, "3 3"], pelvis: Float[Array, " 3"], iterations: int) -> tuple[Fit, Array]:
        """The fit and its cost, from the prior's mean pose with this root."""
        mean, std, bend = self._prior()
        angles = 3 * len(self.markers.free)
        hinged = np.pad(bend[:angles].reshape(-1, 3).any(axis=1).repeat(3), (0, len(mean) - angles))
        start = jnp.asarray(mean, float).at[:3].set(geometry.axis_angle_from_rotation(rotation))
        start = start.at[angles : angles + 3].set(pelvis)

        def prior(unknowns: Array, std: Array) -> tuple[Array, Array, Array]:
            """Its cost, and half of its gradient and Hessian."""
            offset = (unknowns - mean) / std
            hinge = (bend * unknowns < 0) / _HINGE_STD**2
            cost = jnp.sum(offset**2 + hinge * unknowns**2)
            return cost, offset / std + hinge * unknowns, 1 / std**2 + hinge

        def step(index: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            unknowns, cost, damping = state
            slack = jnp.maximum(1 - index / (_STIFFENING_SHARE * iterations), 0) ** 2
            eased = jnp.maximum(std, slack * _LOOSE_HINGE_STD * hinged)
            prior_cost, prior_gradient, prior_hessian = prior(unknowns, eased)
            gradient, hessian = self._linearized(unknowns)
            hessian += jnp.diag(prior_hessian + damping)
            trial = unknowns - solve_positive(hessian, gradient + prior_gradient)
            trial_cost = self._cost(trial)
            better = trial_cost + prior(trial, eased)[0] < cost + prior_cost
            return (
                jnp.where(better, trial, unknowns),
                jnp.where(better, trial_cost, cost),
                jnp.where(better, jnp.maximum(damping / _DAMPING_DECREASE, _MIN_DAMPING), damping * _DAMPING_INCREASE),
            )

        cost = self._cost(start)
        zero = jnp.zeros_like(cost)  # Under shard_map, a loop's state must vary over the devices from the start.
        unknowns, cost, _ = jax.lax.fori_loop(0, iterations, step, (start + zero, cost, _START_DAMPING + zero))
        return self._result(unknowns), cost + prior(unknowns, jnp.asarray(std))[0]

    def _prior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each unknown's mean, standard deviation and required sign. The root is free, and shapes are unit normal."""
        mean, std, bend = (part[self.markers.free].ravel() for part in pose_prior(self.body.joint_names))
        shapes = min(_FITTED_SHAPES, len(self.body.joints.shape_basis)) if self.shape is None else 0
        std = np.concatenate([np.full(3, np.inf), std[3:], np.full(3, np.inf), np.ones(shapes)])
        return np.pad(mean, (0, 3 + shapes)), std.astype(np.float32), np.pad(bend, (0, 3 + shapes))

    def _unpacked(self, unknowns: Array) -> tuple[Array, Array, Array]:
        angles, pelvis, shape = jnp.split(unknowns, 3 * len(self.markers.free) + np.array([0, 3]))
        pose = jnp.zeros((len(self.body.parents), 3)).at[self.markers.free].set(angles.reshape(-1, 3))
        return pose, pelvis, shape if self.shape is None else self.shape

    def _placed(self, pose: Array, pelvis: Array, shape: Array) -> tuple[Array, Posed]:
        posed = forward(self.body, pose, shape)
        return self.markers.positions(posed) - posed.joints[0] + pelvis, posed

    def _positions(self, unknowns: Array) -> Float[Array, "K 3"]:
        return self._placed(*self._unpacked(unknowns))[0]

    def _cost(self, unknowns: Array) -> Float[Array, ""]:
        return self.weights @ pseudo_huber(self._squared_norms(self.residuals(self._positions(unknowns))), _HUBER_SCALE)

    def _squared_norms(self, residuals: Float[Array, "K D"]) -> Float[Array, " K"]:
        """In units of the noise."""
        return jnp.sum(residuals**2, axis=-1) / self.noise**2

    def _linearized(self, unknowns: Array) -> tuple[Float[Array, " U"], Float[Array, "U U"]]:
        """Half of `_cost`'s gradient and of its Gauss-Newton Hessian."""
        pose, pelvis, shape = self._unpacked(unknowns)
        positions, posed = self._placed(pose, pelvis, shape)
        by_unknown = [
            self.markers.jacobian(posed, pose).reshape(-1, *positions.shape),
            jnp.broadcast_to(jnp.eye(3)[:, None], (3, *positions.shape)),
        ]
        if self.shape is None:
            by_shape = jax.jacfwd(lambda shape: self._placed(pose, pelvis, shape)[0])(shape)
            by_unknown.append(jnp.moveaxis(by_shape, -1, 0))
        residuals, residual_jvp = jax.linearize(self.residuals, positions)
        robust_weights = pseudo_huber_weights(self._squared_norms(residuals), _HUBER_SCALE)
        scale = jnp.sqrt(self.weights * robust_weights)[:, None] / self.noise
        jacobian = (scale * jax.vmap(residual_jvp)(jnp.concatenate(by_unknown))).reshape(len(unknowns), -1)
        return jacobian @ (scale * residuals).ravel(), jacobian @ jacobian.T

    def _result(self, unknowns: Array) -> Fit:
        pose, pelvis, shape = self._unpacked(unknowns)
        positions, posed = self._placed(pose, pelvis, shape)
        error = weighted_mean(safe_norm(self.residuals(positions)), self.weights)
        pose = pose.at[0].set(geometry.axis_angle_from_rotation(posed.orientations[0]))
        return Fit(pose, shape, pelvis - posed.joints[0], error)
