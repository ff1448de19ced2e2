"""ShapeNet learns from labelled clips, with FlowNet held fixed."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Num, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import body as bodies
from hpejax import geometry, losses
from hpejax.body.mirroring import mirror_pose
from hpejax.datasets import Lazy, Rows
from hpejax.ops.randomness import choose, uniforms
from hpejax.protocols import Loss
from hpejax.runtime import devices
from hpejax.skeletons.body_trees import SMPL
from hpejax.tasks.eventhpe.examples import EventClip
from hpejax.tasks.eventhpe.networks import EventNetworks, StartState

_MAX_PREPARED_BYTES = 2**31
_COHERENCE_THRESHOLD = 4 / 256  # In sides of the image. Shorter flow has no reliable direction.


class ShapeClips:
    """Labelled clips. If there is room, FlowNet runs once over them all, and they `are_prepared`."""

    def __init__(self, clips: Lazy[EventClip], networks: EventNetworks, variables: PyTree) -> None:
        prepare = jax.jit(functools.partial(_prepared, networks))
        self._clips = clips
        one = prepare.eval_shape(variables, clips.stacked(np.arange(1)).events)
        self.are_prepared = len(clips) * one.size * one.dtype.itemsize <= _MAX_PREPARED_BYTES
        if self.are_prepared:
            flownet = devices.replicated({"flow": variables["flow"]})
            self._prepared = Rows(
                devices.map_batches(
                    lambda some: some._replace(events=prepare(flownet, some.events)),
                    clips.stacked,
                    len(clips),
                    per_device=2,
                )
            )

    def __len__(self) -> int:
        return len(self._clips)

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"]) -> EventClip:
        return self._prepared.batch(rows, seeds) if self.are_prepared else self._clips.stacked(rows)


def _prepared(
    networks: EventNetworks, variables: PyTree, events: Num[Array, "B T H W M"]
) -> Float[Array, "B T h w M+2"]:
    """What takes the events' place for ShapeNet."""
    return networks.shrunk(events, networks.flows(variables, events)).astype(jnp.float16)


def _flipped(key: PRNGKeyArray, clips: EventClip, networks: EventNetworks) -> EventClip:
    """Half are mirrored. In half, dark and light change places, which leaves the motion as it is."""
    mirror, invert = (share < 0.5 for share in uniforms(key, (len(clips.events),), (), ()))
    right = networks.shrink * clips.events.shape[3] - 1
    mirrored = clips._replace(
        events=clips.events[:, :, :, ::-1] * np.array([*[1] * networks.bins, -1, 1], np.float32),
        pose=mirror_pose(clips.pose, SMPL),
        translation=clips.translation * np.array([-1, 1, 1], np.float32),
        center=clips.center * np.array([-1, 1], np.float32) + np.array([right, 0], np.float32),
    )
    clips = choose(mirror, mirrored, clips)
    inverted = invert[:, None] & (np.arange(networks.bins + 2) < networks.bins) & networks.polarity
    return clips._replace(events=clips.events * jnp.where(inverted, -1, 1)[:, None, None, None])


def shape_loss(
    networks: EventNetworks,
    config: ConfigDict,
    body: bodies.Body,
    variables: PyTree,
    clips: EventClip,
    key: PRNGKeyArray,
    *,
    prepared: bool,
) -> Loss:
    """The five terms of the paper. Only the first trains the translation."""
    frames = clips.events if prepared else _prepared(networks, variables, clips.events)
    clips = clips._replace(events=frames.astype(jnp.float32))
    clips = _flipped(key, clips, networks) if config.augment.flips else clips
    start = StartState.of(clips)
    flow = clips.events[..., -2:]
    side = frames.shape[-2]
    weights = config.loss
    subject = networks.subject(body, start)
    rotations = geometry.rodrigues(clips.pose)
    tracked, collections = networks.track(variables, body, clips.events, start, train=True, mutable=["batch_stats"])

    # Where the body has drifted, its joints would bend to make up for that unless it is put back in place.
    path = jax.lax.stop_gradient(tracked.translation) if weights.published else clips.translation[:, 1:]
    path = jnp.concatenate([clips.translation[:, :1], path], axis=1)
    with_start = jnp.concatenate([rotations[:, :1], tracked.rotations], axis=1)
    posed = bodies.forward_rotations(body, with_start, clips.shape[:, None], translation=path)
    true = bodies.forward_rotations(body, rotations, clips.shape[:, None], translation=clips.translation).joints[:, 1:]

    def distance(one: Array, other: Array) -> Array:
        return jnp.mean((one - other) ** 2) if weights.published else losses.joint_distance(one, other).mean()

    terms = {
        "translation": distance(tracked.translation, clips.translation[:, 1:]),
        "pose": losses.so3_geodesic(tracked.rotations, rotations[:, 1:]).mean(),
        "joints_3d": distance(posed.joints[:, 1:], true),
        "joints_2d": distance(*(jnp.clip(subject.project(x) / side, 0, 1) for x in (posed.joints[:, 1:], true))),
    }
    if weights.coherence:
        pixels = subject.project(posed.vertices)
        points = jax.lax.stop_gradient(pixels[:, :-1])
        motion = jnp.diff(pixels, axis=1)
        terms["coherence"] = losses.flow_coherence(flow, points, motion, threshold=_COHERENCE_THRESHOLD * side).mean()
    return Loss.of({name: weights[name] * term for name, term in terms.items()})._replace(collections=collections)
