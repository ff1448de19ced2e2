"""One match for each whole track, and the losses on the queries that it chooses."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import body as bodies
from hpejax import geometry, losses
from hpejax.arrays import weighted_mean
from hpejax.models.backbones import standardized
from hpejax.models.motion_queries import Located, Motions
from hpejax.ops import peaks
from hpejax.ops.colors import recolored
from hpejax.ops.randomness import choose
from hpejax.protocols import Loss
from hpejax.skeletons.body_trees import BODY_JOINTS, SMPLX
from hpejax.tasks.maq.clips import Clip, Labels, Lens
from hpejax.tasks.maq.networks import MAPPED_JOINTS, Network, project

_TARGET_CELLS = 0.55
_CONFIDENCE_COST = 0.05  # In heights of the image: how far off a sure query may be, and still be preferred.
_JOINT_WEIGHTS = np.where(np.arange(len(SMPLX.joints)) < BODY_JOINTS, 1, 0.1).astype(np.float32)


def match(
    traces: Float[Array, "B T Q 2"],
    confidence: Float[Array, "B Q"],
    targets: Float[Array, "B T P 2"],
    visible: Bool[Array, "B T P"],
) -> Int[Array, "B P"]:
    """Each person's query, by the mean anchor error over the frames that show them; -1 for those never seen."""
    errors = jnp.abs(traces[..., None, :] - targets[:, :, None]).sum(axis=-1)
    cost = weighted_mean(errors, visible[:, :, None], axis=1) - _CONFIDENCE_COST * confidence[..., None]
    return losses.bipartite_match(cost, visible.any(axis=1))


def track_loss(
    network: Network, config: ConfigDict, body: bodies.Body, variables: PyTree, clips: Clip, key: PRNGKeyArray
) -> Loss:
    flip_key, color_key = jax.random.split(key)
    images, lens, truth = flipped(flip_key, clips) if config.augment.flip else clips
    images = recolored(standardized(images), config.augment.color, color_key)
    motions, collections = network.module.apply(variables["queries"], images, True, mutable=["batch_stats"])
    terms = loss_terms(network, body, motions, lens, truth)
    return Loss.of({name: config.loss[name] * term for name, term in terms.items()})._replace(collections=collections)


def loss_terms(network: Network, body: bodies.Body, motions: Motions, lens: Lens, truth: Any) -> dict[str, Array]:
    """Distances in the image are in its heights."""
    columns, rows = (side // network.stride for side in network.size)
    cells = peaks.cell_grid(rows, columns)
    known_joints, true_joints = jnp.isfinite(truth.joints[..., 0]), jnp.nan_to_num(truth.joints)
    keypoints = network.to_cells(project(true_joints, lens))
    on_map = jnp.clip(keypoints, cells[0], cells[-1])

    traces = motions.anchors[-1].points[..., 0, :]
    queries = match(traces / rows, jax.nn.sigmoid(motions.confidence), on_map[..., 0, :] / rows, truth.visible)
    matched = jnp.broadcast_to(queries[:, None] >= 0, truth.visible.shape)
    seen, own = matched & truth.visible, _of_queries(motions, queries)
    posed = network.posed(body, own, lens)

    def l1(found: Array, wanted: Array, weights: Any = 1.0) -> Array:
        """Over those who are seen, and the parts that are known."""
        weights = weights * jnp.isfinite(wanted) * seen.reshape(seen.shape + (1,) * (wanted.ndim - 3))
        return weighted_mean(jnp.abs(found - jnp.nan_to_num(wanted)), weights)

    def located(found: Located, joints: list[int]) -> Array:
        targets = on_map[..., joints, :]
        entropy = peaks.cross_entropy(found.heatmaps, cells, targets, _TARGET_CELLS)
        return weighted_mean(entropy, seen[..., None]) + 10 * l1(found.points, targets) / rows

    weights = (known_joints * _JOINT_WEIGHTS)[..., None]
    rotations = geometry.rodrigues(jnp.nan_to_num(truth.pose))
    root_first = weights[..., None] * np.where(np.arange(len(_JOINT_WEIGHTS)), 1, 4)[:, None, None]
    log_depth = [jnp.log(jnp.maximum(joints[..., 0, 2], 0.1)) for joints in (posed.joints, true_joints)]
    near_image = (jnp.abs(keypoints - on_map) < rows).all(axis=-1, keepdims=True)
    centered = [joints - joints[..., :1, :] for joints in (posed.joints, true_joints)]
    # In the camera's axes alone, a doubt about somebody's heading would fold their limbs in.
    in_own_axes = [x @ turns[..., 0, :, :] for x, turns in zip(centered, (posed.rotations, rotations), strict=True)]
    is_person = (queries[..., None] == np.arange(motions.confidence.shape[1])).any(axis=1)
    terms = {
        "trace": sum(located(layer, [0]) for layer in own.anchors) / len(own.anchors),
        "smplx": l1(posed.rotations, rotations, root_first)
        + 0.02 * (l1(own.shape[:, None], truth.shape) + l1(own.expression, truth.expression))
        + 0.3 * l1(*log_depth),
        "joints_2d": l1(network.to_cells(project(posed.joints, lens)), keypoints, weights * near_image) / rows,
        "joints_3d": sum(l1(found, wanted, weights) for found, wanted in (centered, in_own_axes)),
        "visibility": weighted_mean(optax.sigmoid_binary_cross_entropy(own.visibility, truth.visible), matched),
        "confidence": optax.sigmoid_binary_cross_entropy(motions.confidence, is_person).mean(),
        "box": l1(own.boxes, network.to_cells(truth.boxes.reshape(*seen.shape, 2, 2)).reshape(own.boxes.shape)) / rows,
    }
    return terms | ({"joint_heatmaps": located(own.joints, MAPPED_JOINTS)} if own.joints else {})


def _of_queries(motions: Motions, queries: Int[Array, "B P"]) -> Motions:
    def take(tree: PyTree, axis: int) -> PyTree:
        return jax.tree.map(
            lambda x: jax.vmap(lambda one, own: jnp.take(one, own, axis, mode="clip"))(x, queries), tree
        )

    whole_clip = {name: take(getattr(motions, name), 0) for name in ("confidence", "shape")}
    return take(motions._replace(confidence=None, shape=None), 1)._replace(**whole_clip)  # type: ignore[arg-type]


def flipped(key: PRNGKeyArray, clips: Clip) -> Clip:
    """Half of the clips are mirrored."""
    (images, lens, truth), right = clips, clips.images.shape[-2] - 1
    assert truth
    mirrored = Clip(
        images[..., ::-1, :],
        lens._replace(center=lens.center * np.array([-1, 1]) + np.array([right, 0])),
        Labels(
            truth.visible,
            truth.boxes[..., [2, 1, 0, 3]] * np.array([-1, 1, -1, 1]) + np.array([right, 0, right, 0]),
            truth.joints[..., SMPLX.mirror, :] * np.array([-1, 1, 1]),
            truth.pose[..., SMPLX.mirror, :] * np.array([1, -1, -1]),
            truth.shape,
            truth.expression,
        ),
    )
    return choose(jax.random.bernoulli(key, shape=(len(images),)), mirrored, clips)
