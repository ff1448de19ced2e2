"""ShapeNet learns from labelled clips, with FlowNet held fixed."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import body as bodies
from hpejax import devices, geometry, losses
from hpejax.datasets import Lazy, stacked
from hpejax.protocols import Loss
from hpejax.skeletons import Skeleton
from hpejax.skeletons.body_trees import SMPL
from hpejax.tasks.eventhpe.examples import Clip
from hpejax.tasks.eventhpe.networks import Networks, Start

_MOST_KEPT_BYTES = 2**31
_COHERENCE_THRESHOLD = 4 / 256  # Of the image's side.
_TWINS = list(Skeleton.from_names(SMPL.joints).mirror)

Batch = tuple[Clip, Float[Array, "B T H W 2"] | None]


class Clips:
    """Clips with their flow, mirrored at random. Flow that would not fit in memory is left to each step."""

    def __init__(self, clips: Lazy[Clip], networks: Networks, variables: PyTree, *, flips: bool) -> None:
        self._clips, self._flips, self._polarity, self._flows = clips, flips, networks.polarity, None
        if 4 * len(clips) * math.prod(clips.fetch(0).events.shape[:-1]) <= _MOST_KEPT_BYTES:
            flows = jax.jit(lambda variables, events: networks.flows(variables, events).astype(jnp.float16))
            self._flows = devices.map_batches(
                functools.partial(flows, {"flow": variables["flow"]}),
                lambda rows: clips.stacked(rows).events,
                len(clips),
                batch_size=2,
            )

    def __len__(self) -> int:
        return len(self._clips)

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"]) -> Batch:
        return stacked([self._example(row, seed) for row, seed in zip(rows.tolist(), seeds.tolist(), strict=True)])

    def _example(self, row: int, seed: int) -> Batch:
        clip, flow = self._clips.fetch(row), None if self._flows is None else self._flows[row]
        if self._flips and self._polarity and seed & 2:  # Dark on light moves as light on dark does.
            clip = clip._replace(events=-clip.events)
        if not (self._flips and seed & 1):
            return clip, flow
        mirrored = clip._replace(
            events=clip.events[:, :, ::-1],
            pose=clip.pose[:, _TWINS] * np.float32([1, -1, -1]),
            translation=clip.translation * np.float32([-1, 1, 1]),
            center=np.float32([clip.events.shape[2] - 1 - clip.center[0], clip.center[1]]),
        )
        if flow is not None:
            flow = flow[:, :, ::-1].copy()
            np.negative(flow[..., 0], out=flow[..., 0])
        return mirrored, flow


def shape_loss(
    networks: Networks, weights: ConfigDict, body: bodies.Body, variables: PyTree, batch: Batch, key: PRNGKeyArray
) -> Loss:
    """The five terms of the paper. Only the first trains the translation."""
    clips, flow = batch
    flow = networks.flows(variables, clips.events) if flow is None else flow.astype(jnp.float32)
    start, side = Start.of(clips), clips.events.shape[-2]
    subject, rotations = start.subject(body), geometry.rodrigues(clips.pose)
    tracked, collections = networks.track(
        variables, body, clips.events, flow, start, train=True, mutable=["batch_stats"]
    )

    # Where the body has drifted, its joints would bend to make up for that unless it is put back in place.
    path = jax.lax.stop_gradient(tracked.translation) if weights.published else clips.translation[:, 1:]
    path = jnp.concatenate([clips.translation[:, :1], path], axis=1)
    turned = jnp.concatenate([rotations[:, :1], tracked.rotations], axis=1)
    posed = bodies.forward_rotations(body, turned, clips.shape[:, None], translation=path)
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
        points, motion = jax.lax.stop_gradient(pixels[:, :-1]), jnp.diff(pixels, axis=1)
        terms["coherence"] = losses.flow_coherence(flow, points, motion, threshold=_COHERENCE_THRESHOLD * side).mean()
    return Loss.of({name: weights[name] * term for name, term in terms.items()})._replace(collections=collections)
