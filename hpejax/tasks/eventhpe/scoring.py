"""Scores of flow and of tracked bodies, beside zero flow and holding the start pose."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from hpejax import body as bodies
from hpejax import geometry, metrics, ops, viz
from hpejax.body.loading import load_as
from hpejax.datasets import Lazy
from hpejax.errors import require
from hpejax.protocols import Report
from hpejax.runtime import devices
from hpejax.skeletons.body_trees import SMPL
from hpejax.structures import Camera
from hpejax.tasks.eventhpe.examples import EventClip, EventData, FramePair
from hpejax.tasks.eventhpe.networks import EventNetworks, StartState

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HIPS = (SMPL.joints.index("left_hip"), SMPL.joints.index("right_hip"))
_NECK = SMPL.joints.index("neck")
_HEAD = SMPL.joints.index("head")
_PIXELS_AT_ONCE = 2**18
_SHOWN = 4
_SHOWN_PIXELS = 256

Example = TypeVar("Example", FramePair, EventClip)
SumsAndCounts = dict[str, tuple[Array, Array]]  # For each example, a sum and how many values are in it.


class ScoredBodies(NamedTuple):
    """The body that the ground truth is for, and the one that the start is for and that is tracked."""

    true: bodies.Body
    tracked: bodies.Body

    @classmethod
    def of(cls, true: bodies.Body, start: str | None, start_body: str | None) -> "ScoredBodies":
        require(
            bool(start) == bool(start_body),
            "An estimated start goes with the body that it is for, the neutral SMPL. Give both `start=` and "
            "`start_body=` (in training, `config.data.start` and `config.data.start_body`), or neither.",
        )
        tracked = load_as(SMPL, start_body) if start_body else true
        require(tracked.mesh.weights.shape == true.mesh.weights.shape, f"{start_body} has another mesh than the body.")
        return cls(true, tracked)


def report(networks: EventNetworks, variables: PyTree, body: ScoredBodies | None, data: EventData) -> Report:
    """The scores and pictures of the flow; and of the tracked body, given clips, a body and a ShapeNet."""
    variables = devices.replicated(variables)
    scores = _means(functools.partial(_flow_tallies, networks, variables), data.pairs)
    pictures = {"flow": lambda: _flow_picture(networks, variables, data.pairs)}
    if (clips := data.clips) and body and "shape" in variables:
        scores = _means(functools.partial(_body_tallies, networks, variables, body), clips) | scores
        scores["clips_scored"] = len(clips)
        pictures["tracking"] = lambda: _tracking_picture(networks, variables, body, clips)
    return Report(scores | {"pairs_scored": len(data.pairs)}, pictures)


def _means(tally: Callable[[Example], SumsAndCounts], examples: Lazy[Example]) -> dict[str, float]:
    size = max(_PIXELS_AT_ONCE // examples.fetch(0).events[..., 0].size, 1)
    tallies = devices.map_batches(tally, examples.stacked, len(examples), per_device=size)
    return {key: float(sums.sum() / counts.sum()) for key, (sums, counts) in tallies.items() if counts.any()}


@jax.jit(static_argnums=0)
def _flow_tallies(networks: EventNetworks, variables: PyTree, pairs: FramePair) -> SumsAndCounts:
    def tally(errors: Array) -> tuple[Array, Array]:
        return jnp.nansum(errors, axis=(1, 2)), jnp.sum(~jnp.isnan(errors), axis=(1, 2))

    predicted = networks.flows(variables, pairs.events)
    grey = pairs.grey.astype(jnp.float32)
    tallies = {}
    for prefix, flow in (("", predicted), ("baseline_", jnp.zeros_like(predicted))):
        differences = jnp.abs(grey[..., :1] - ops.warp(grey[..., 1:], flow))[..., 0]
        tallies[f"{prefix}grey_error"] = tally(jnp.where(jnp.any(pairs.events != 0, axis=-1), differences, jnp.nan))
        if pairs.flow is not None:
            tallies[f"{prefix}flow_epe"] = tally(jnp.linalg.norm(flow - pairs.flow, axis=-1))
    return tallies


@jax.jit(static_argnums=0)
def _bodies(networks: EventNetworks, variables: PyTree, body: ScoredBodies, clips: EventClip) -> list[bodies.Posed]:
    """After each step: the tracked body, the start's and the ground truth."""
    frames = networks.shrunk(clips.events, networks.flows(variables, clips.events))
    start = StartState.of(clips)
    tracked = networks.track(variables, body.tracked, frames, start)
    shape = start.shape[:, None]
    true = bodies.forward(body.true, clips.pose[:, 1:], clips.shape[:, None], translation=clips.translation[:, 1:])
    held = bodies.forward(body.tracked, start.pose[:, None], shape, translation=start.translation[:, None])
    return [
        bodies.forward_rotations(body.tracked, tracked.rotations, shape, translation=tracked.translation),
        jax.tree.map(lambda part, like: jnp.broadcast_to(part, like.shape), held, true),
        true,
    ]


def _body_tallies(networks: EventNetworks, variables: PyTree, body: ScoredBodies, clips: EventClip) -> SumsAndCounts:
    tracked, held, true = _bodies(networks, variables, body, clips)
    return _errors(tracked, true) | {f"baseline_{key}": tally for key, tally in _errors(held, true).items()}


@jax.jit
def _errors(posed: bodies.Posed, true: bodies.Posed) -> SumsAndCounts:
    about_hips = metrics.joint_errors(posed.joints, true.joints, align="root", root=_HIPS)
    head = jnp.linalg.norm(true.joints[..., _HEAD, :] - true.joints[..., _NECK, :], axis=-1, keepdims=True)
    alignment = geometry.fit_similarity(posed.joints, true.joints)
    errors = {
        "mpjpe": 1000 * jnp.linalg.norm(posed.joints - true.joints, axis=-1),
        "pa_mpjpe": 1000 * jnp.linalg.norm(alignment.apply(posed.joints) - true.joints, axis=-1),
        "pel_mpjpe": 1000 * about_hips,
        "pckh": about_hips < head,
        "pve": 1000 * jnp.linalg.norm(alignment.apply(posed.vertices) - true.vertices, axis=-1),
    }
    return {key: (error.mean(axis=(1, 2)), jnp.ones(len(error))) for key, error in errors.items()}


def _evenly_spaced(examples: Lazy[Example]) -> Example:
    return examples.stacked(np.unique(np.linspace(0, len(examples) - 1, _SHOWN).astype(int)))


def _flow_picture(networks: EventNetworks, variables: PyTree, examples: Lazy[FramePair]) -> "Figure":
    pairs = _evenly_spaced(examples)
    flows = {"flow": np.asarray(jax.jit(networks.flows)(variables, pairs.events))}
    if pairs.flow is not None:
        flows["ground truth"] = np.nan_to_num(pairs.flow.astype(np.float32))
    rows = {"grey": np.repeat(pairs.grey[..., :1], 3, axis=-1), "events": viz.event_image(pairs.events.sum(axis=-1))}
    return viz.image_sheet(rows | dict(zip(flows, viz.flow_image(np.stack([*flows.values()])), strict=True)))


def _tracking_picture(
    networks: EventNetworks, variables: PyTree, body: ScoredBodies, examples: Lazy[EventClip]
) -> "Figure":
    clips = _evenly_spaced(examples)
    tracked, held, true = (np.asarray(posed.vertices[:, -1]) for posed in _bodies(networks, variables, body, clips))
    side = clips.events.shape[2]
    factor = max(_SHOWN_PIXELS // clips.events.shape[2], 1)
    camera = Camera((side, side), float(clips.focal[0])).scaled(factor)
    last = viz.event_image(clips.events[:, -1].sum(axis=-1)).repeat(factor, axis=1).repeat(factor, axis=2)
    rows = {
        name: [
            viz.with_meshes(image, mesh[None], np.asarray(body.true.faces), camera)
            for image, mesh in zip(last, meshes, strict=True)
        ]
        for name, meshes in (("start", held), ("tracked", tracked), ("ground truth", true))
    }
    return viz.image_sheet(rows, "The body at the end of a clip, over its last events")
