"""EventHPE's ShapeNet: a ResNet and a GRU that carry a body on from a known start."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from hpejax import geometry, ops
from hpejax.models.resnet import ResNet
from hpejax.skeletons.body_trees import ancestry

_IDENTITY_6D = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
# About a step's motion, and so the units of the outputs.
_STEP_METRES = 0.1
_STEP_RADIANS = 0.1
_NEAR_PLANE = 0.3  # Metres. A body that drifts up to the camera must not blow up its features.
_PERIODS = 4  # Of a step, in each of which the events are counted.
# Along a bone in its lengths, and across it in metres.
_GRID = np.stack(np.meshgrid([0, 0.4, 0.8, 1.2], np.linspace(-0.24, 0.24, 9), [0]), axis=-1).reshape(-1, 3)
_MIN_GRID_LENGTH = 0.2  # Metres.


class Configuration(NamedTuple):
    """The arguments of `body.forward_rotations` that change over time."""

    rotations: Float[Array, "*batch J 3 3"]
    translation: Float[Array, "*batch 3"]


class Subject(NamedTuple):
    """What stays the same over a clip: the person's joints at rest, and the camera."""

    rest: Float[Array, "B J 3"]
    focal: Float[Array, " B"]
    center: Float[Array, "B 2"]

    def project(self, points: Float[Array, "B ... 3"]) -> Float[Array, "B ... 2"]:
        """The pixels of points in the camera's axes."""
        pixels = geometry.project_pinhole(points.reshape(len(points), -1, 3), self.focal, self.center, near=_NEAR_PLANE)
        return pixels.reshape(*points.shape[:-1], 2)


class ShapeNet(nn.Module):
    """Each step rotates every joint by a 6D increment, R(t) = dR(t) R(t - 1), and adds to the translation.

    Attributes:
        joint_features: with 0, the published network, whose increments come from the pooled features alone.
            Otherwise each joint also sees the flow and the features where the body so far has put it.
    """

    backbone: ResNet
    parents: tuple[int, ...]
    hidden: int = 2048
    joint_features: int = 0

    @nn.compact
    def __call__(
        self,
        events: Float[Array, "B T H W M"],
        flow: Float[Array, "B T H W 2"] | None,
        start: Configuration,
        subject: Subject,
        *,
        train: bool = False,
    ) -> Configuration:
        """The body after each of the T steps."""
        frames = events if flow is None else jnp.concatenate([events, flow], axis=-1)
        maps = self.backbone(frames.reshape(-1, *frames.shape[2:]), train)
        maps = [features.reshape(*frames.shape[:2], *features.shape[1:]).astype(jnp.float32) for features in maps]
        pooled = maps[-1].mean(axis=(2, 3))
        pooled = pooled if pooled.shape[-1] == self.hidden else nn.Dense(self.hidden, name="narrow")(pooled)

        # Only the cell is scanned: on a CPU, convolutions inside a loop are twenty times slower.
        over_time = functools.partial(nn.scan, variable_broadcast="params", split_rngs={"params": False}, out_axes=1)
        memory = jnp.zeros((len(frames), self.hidden))
        if not self.joint_features:
            return over_time(_PooledStep, in_axes=1)(name="step")((memory, start), pooled)[1]
        step = over_time(_GuidedStep, in_axes=(1, nn.broadcast))(self.parents, self.joint_features, name="step")
        _, orientations = geometry.forward_kinematics(start.rotations, subject.rest, self.parents)
        evidence = _evidence(events, flow)
        in_camera = step((memory, start._replace(rotations=orientations)), (pooled, maps[0], evidence), subject)[1]
        above = in_camera.rotations[:, :, np.array(self.parents)].at[:, :, 0].set(jnp.eye(3))
        return in_camera._replace(rotations=_compose(above.mT, in_camera.rotations))


State = tuple[Float[Array, "B hidden"], Configuration]


class _PooledStep(nn.Module):
    @nn.compact
    def __call__(self, state: State, pooled: Float[Array, "B hidden"]) -> tuple[State, Configuration]:
        memory, body = state
        memory, output = nn.GRUCell(pooled.shape[-1])(memory, pooled)
        increments = _head(6 * body.rotations.shape[1], "turns")(output + pooled).reshape(len(pooled), -1, 6)
        shift = _STEP_METRES * _head(3, "shift")(output + pooled)
        body = Configuration(_compose(_small_rotation(increments), body.rotations), body.translation + shift)
        return (memory, body), body


class _GuidedStep(nn.Module):
    """Its rotations are each joint's in the camera's axes.

    A bone looks at a grid that lies along it in the image, and rotates in that grid's axes. So what is learnt of one
    bone at one angle holds for all.
    """

    parents: tuple[int, ...]
    features: int

    @nn.compact
    def __call__(self, state: State, seen: tuple[Array, Array, Array], subject: Subject) -> tuple[State, Configuration]:
        memory, body = state
        pooled, features, evidence = seen
        body = jax.lax.stop_gradient(body)  # Each step answers for its own error, as the later ones can mend it.
        cues, axes = self._cues(body, features, evidence, subject)
        batch, joints, _ = cues.shape
        identities = self.param("joints", nn.initializers.normal(0.3), (joints, self.features))
        local = nn.gelu(nn.Dense(self.features)(cues) + identities)
        local += nn.gelu(nn.Dense(self.features)(nn.LayerNorm()(local)))

        summary = pooled + nn.Dense(pooled.shape[-1])(nn.Dense(self.features // 4)(local).reshape(batch, -1))
        memory, output = nn.GRUCell(pooled.shape[-1])(memory, nn.LayerNorm()(summary))
        context = nn.Dense(joints * (self.features // 4))(output + summary).reshape(batch, joints, -1)
        local += nn.gelu(nn.Dense(self.features)(nn.LayerNorm()(jnp.concatenate([local, context], axis=-1))))

        # What is seen is simplest in the grid's axes, and what bodies tend to do in the joint's own.
        in_grid, in_joint, shifts, votes = jnp.split(_head(16, "increments")(local), [6, 12, 15], axis=-1)
        in_camera = _compose(axes, _compose(_small_rotation(in_grid), axes.mT))
        rotations = _compose(in_camera, _compose(body.rotations, _small_rotation(in_joint)))
        shift = jnp.sum(jax.nn.softmax(votes, axis=1) * geometry.rotate(axes, shifts[:, :, None])[:, :, 0], axis=1)
        body = Configuration(rotations, body.translation + _STEP_METRES * (shift + _head(3, "shift")(output)))
        return (memory, body), body

    def _cues(self, body: Configuration, features: Array, evidence: Array, subject: Subject) -> tuple[Array, Array]:
        """For each joint: how its bone lies and what shows around it; and the axes of its grid."""
        parents = np.array(self.parents)
        count = len(self.parents)
        above = body.rotations[:, parents]
        offsets = geometry.rotate(above, (subject.rest - subject.rest[:, parents])[:, :, None])[:, :, 0]
        placed = jnp.einsum("jk,bkc->bjc", ancestry(self.parents)[:, 1:], offsets[:, 1:])
        # A bone leads to the last child. A joint without one prolongs the bone before it.
        bones = offsets[:, [max([joint, *np.flatnonzero(parents == joint)]) for joint in range(count)]]
        angle = jnp.arctan2(bones[..., 1:2], bones[..., :1])
        axes = geometry.rodrigues(angle * jnp.array([0.0, 0.0, 1.0]))

        joints = (subject.rest[:, 0] + body.translation)[:, None] + placed
        length = jnp.linalg.norm(bones[..., :2], axis=-1)[..., None, None]
        grid = jnp.where(np.arange(3) == 0, jnp.maximum(length, _MIN_GRID_LENGTH), 1) * _GRID
        pixels = subject.project(joints[:, :, None] + geometry.rotate(axes, grid))
        depth = jnp.maximum(joints[..., 2:], _NEAR_PLANE)

        def at(image: Array, points: Array) -> Array:
            return ops.sample(image, points.reshape(len(points), -1, 2)).reshape(*points.shape[:-1], -1)

        fired, flow = jnp.split(at(evidence, pixels), [_PERIODS], axis=-1)
        cues = [fired, at(features, pixels.mean(axis=2) / 4), 3 * joints[..., :2] / depth, 3 / depth, axes[..., :2, 0]]
        lie = jnp.concatenate([body.rotations.mT, 3 * bones[:, :, None], 2 * placed[:, :, None]], axis=2)
        cues += [geometry.rotate(axes.mT, lie), 2 * (_compose(above.mT, body.rotations) - jnp.eye(3)).at[:, 0].set(0)]
        if flow.size:
            motion = flow * (depth / subject.focal[:, None, None] / _STEP_METRES)[..., None]
            cues.append(geometry.rotate(axes.mT, jnp.pad(motion, [(0, 0)] * 3 + [(0, 1)]))[..., :2])
        return jnp.concatenate([cue.reshape(*placed.shape[:2], -1) for cue in cues], axis=-1), axes


def _evidence(events: Float[Array, "B T H W M"], flow: Float[Array, "B T H W 2"] | None) -> Float[Array, "B T H W C"]:
    """How much fired in each of a few periods of the step, and then the flow."""
    periods = np.linspace(0, _PERIODS, events.shape[-1], endpoint=False).astype(int)
    fired = jnp.sqrt(jnp.abs(events) @ np.eye(_PERIODS, dtype=np.float32)[periods])
    return fired if flow is None else jnp.concatenate([fired, flow], axis=-1)


def _head(features: int, name: str) -> nn.Dense:
    """It starts by holding the pose."""
    return nn.Dense(features, kernel_init=nn.initializers.zeros, name=name)


def _small_rotation(outputs: Float[Array, "*batch 6"]) -> Float[Array, "*batch 3 3"]:
    return geometry.rotation_from_6d(jnp.array(_IDENTITY_6D) + _STEP_RADIANS * outputs)


def _compose(after: Float[Array, "*batch 3 3"], before: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 3 3"]:
    return geometry.rotate(after, before.mT).mT
