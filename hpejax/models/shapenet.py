"""EventHPE's ShapeNet: a ResNet and a GRU that carry a body on from a known start."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from hpejax import geometry, ops
from hpejax.models.resnet import ResNet

_IDENTITY_6D = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
_STEP_METRES = 0.1  # About how far a joint moves in a step; the unit that the network sees motion in.
_NEAREST_METRES = 0.3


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
        ahead = jnp.maximum(points, jnp.array([-jnp.inf, -jnp.inf, _NEAREST_METRES])).reshape(len(points), -1, 3)
        return geometry.project_pinhole(ahead, self.focal, self.center).reshape(*points.shape[:-1], 2)


class ShapeNet(nn.Module):
    """Each step turns every joint by a 6D increment, R(t) = dR(t) R(t - 1), and adds to the translation.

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
        over_time = {"variable_broadcast": "params", "split_rngs": {"params": False}, "out_axes": 1}
        memory = jnp.zeros((len(frames), self.hidden))
        if not self.joint_features:
            return nn.scan(_PooledStep, in_axes=1, **over_time)(name="step")((memory, start), pooled)[1]
        step = nn.scan(_GuidedStep, in_axes=(1, nn.broadcast), **over_time)(
            self.parents, self.joint_features, name="step"
        )
        _, orientations = geometry.forward_kinematics(start.rotations, subject.rest, self.parents)
        turned = step((memory, start._replace(rotations=orientations)), (pooled, maps[:2], flow), subject)[1]
        above = turned.rotations[:, :, np.array(self.parents)].at[:, :, 0].set(jnp.eye(3))
        return turned._replace(rotations=_compose(above.mT, turned.rotations))


State = tuple[Float[Array, "B hidden"], Configuration]


class _PooledStep(nn.Module):
    @nn.compact
    def __call__(self, state: State, pooled: Float[Array, "B hidden"]) -> tuple[State, Configuration]:
        memory, body = state
        memory, output = nn.GRUCell(pooled.shape[-1])(memory, pooled)
        turns = _head(6 * body.rotations.shape[1], "turns")(output + pooled).reshape(len(pooled), -1, 6)
        body = _advanced(body, turns, _head(3, "shift")(output + pooled))
        return (memory, body), body


class _GuidedStep(nn.Module):
    """Its rotations and increments are in the camera's axes, where a bone's turn follows from the flow at its ends."""

    parents: tuple[int, ...]
    features: int

    @nn.compact
    def __call__(
        self, state: State, seen: tuple[Array, list[Array], Array | None], subject: Subject
    ) -> tuple[State, Configuration]:
        (memory, body), (pooled, maps, flow) = state, seen
        clues = self._clues(jax.lax.stop_gradient(body), maps, flow, subject)
        batch, joints, _ = clues.shape
        identities = self.param("joints", nn.initializers.normal(0.3), (joints, self.features))
        local = nn.gelu(nn.Dense(self.features)(clues) + identities)
        local += nn.gelu(nn.Dense(self.features)(nn.LayerNorm()(local)))

        summary = pooled + nn.Dense(pooled.shape[-1])(nn.Dense(self.features // 4)(local).reshape(batch, -1))
        memory, output = nn.GRUCell(pooled.shape[-1])(memory, nn.LayerNorm()(summary))
        context = nn.Dense(joints * (self.features // 4))(output + summary).reshape(batch, joints, -1)
        local += nn.gelu(nn.Dense(self.features)(nn.LayerNorm()(jnp.concatenate([local, context], axis=-1))))
        shift = _head(3, "shift")(jnp.concatenate([output, local.mean(axis=1), local[:, 0]], axis=-1))
        body = _advanced(body, _head(6, "turns")(local), shift)
        return (memory, body), body

    def _clues(self, body: Configuration, maps: list[Array], flow: Array | None, subject: Subject) -> Array:
        """For each joint: how it lies, and what shows along the bone from it to its last child."""
        parents, count = np.array(self.parents), len(self.parents)
        ancestry = np.linalg.inv(np.eye(count) - (parents[:, None] == np.arange(count)))[:, 1:]
        offsets = (subject.rest - subject.rest[:, parents])[:, 1:, None]
        placed = jnp.einsum("jk,bkc->bjc", ancestry, geometry.rotate(body.rotations[:, parents[1:]], offsets)[:, :, 0])
        bones = placed[:, [max([joint, *np.flatnonzero(parents == joint)]) for joint in range(count)]] - placed
        pelvis = (subject.rest[:, 0] + body.translation)[:, None, None]
        probes = pelvis + placed[:, :, None] + np.array([[0.0], [0.5], [1.0]]) * bones[:, :, None]
        pixels, depth = subject.project(probes), jnp.maximum(probes[..., 2:], _NEAREST_METRES)

        def at(image: Array, points: Array) -> Array:
            return ops.sample(image, points.reshape(len(points), -1, 2)).reshape(*points.shape[:-1], -1)

        clues = [2 * placed, 3 * bones, body.rotations, 3 * (probes[..., :2] / depth)[:, :, 0], 3 / depth[:, :, 0]]
        clues += [at(maps[0], pixels[:, :, ::2] / 4), at(maps[-1], pixels[:, :, 1] / (2 << len(maps)))]
        if flow is not None:
            motion = at(flow, pixels) * depth / subject.focal[:, None, None, None]
            stretch = jnp.pad(motion[:, :, 2] - motion[:, :, 0], [(0, 0), (0, 0), (0, 1)])
            squared = jnp.sum(bones**2, axis=-1, keepdims=True) + 0.01
            # The turn that would explain the flow, and the shortening that tells of one in depth.
            turn = jnp.concatenate([jnp.cross(bones, stretch), stretch * bones[..., 2:]], axis=-1) / squared
            clues += [motion / _STEP_METRES, 3 * turn]
        return jnp.concatenate([clue.reshape(*placed.shape[:2], -1) for clue in clues], axis=-1)


def _head(features: int, name: str) -> nn.Dense:
    """It starts by holding the pose."""
    return nn.Dense(features, kernel_init=nn.initializers.zeros, name=name)


def _advanced(body: Configuration, turns: Float[Array, "B J 6"], shift: Float[Array, "B 3"]) -> Configuration:
    increments = geometry.rotation_from_6d(jnp.array(_IDENTITY_6D) + _STEP_METRES * turns)
    return Configuration(_compose(increments, body.rotations), body.translation + _STEP_METRES * shift)


def _compose(after: Float[Array, "*batch 3 3"], before: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 3 3"]:
    return geometry.rotate(after, before.mT).mT
