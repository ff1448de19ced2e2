"""One match for each whole track, and the losses on the queries that it chooses."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import body as bodies
from hpejax import geometry, losses
from hpejax.arrays import weighted_mean
from hpejax.body.mirroring import mirror_pose
from hpejax.models.backbones import standardized
from hpejax.models.motion_queries import Located, Motions
from hpejax.ops import peaks
from hpejax.ops.colors import recolored
from hpejax.ops.randomness import choose
from hpejax.protocols import Loss
from hpejax.skeletons.body_trees import BODY_JOINTS, SMPLX
from hpejax.tasks.maq.clips import BodyLabels, Intrinsics, VideoClip
from hpejax.tasks.maq.networks import MAPPED_JOINTS, QueryNetwork, project_joints

_TARGET_STD_CELLS = 0.55  # Of a heatmap's Gaussian target: wide enough to tell where in its cell a joint is.
_CONFIDENCE_COST = 0.05  # In heights of the image: how far off a confident query may be, and still match.
# The parts of a loss term, relative to the first part.
_POINT_WEIGHT = 10  # A point's L1 error, beside its heatmap's cross-entropy.
_COEFFICIENT_WEIGHT = 0.02  # Shape and expression, beside the rotations.
_LOG_DEPTH_WEIGHT = 0.3
_ROOT_WEIGHT = 4  # The root's rotation moves every joint.
_MIN_DEPTH = 0.1  # Metres. It keeps the logarithm finite for padding, whose depth is 0.
# The face and fingers are 33 of the 55 joints, but little of the body.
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
    network: QueryNetwork, config: ConfigDict, body: bodies.Body, variables: PyTree, clips: VideoClip, key: PRNGKeyArray
) -> Loss:
    """The weighted loss terms of one augmented batch."""
    flip_key, color_key = jax.random.split(key)
    images, intrinsics, truth = flipped(flip_key, clips) if config.augment.flip else clips
    assert truth
    images = recolored(standardized(images), config.augment.color, color_key)
    motions, collections = network.module.apply(variables["queries"], images, True, mutable=["batch_stats"])
    terms = loss_terms(network, body, motions, intrinsics, truth)
    return Loss.of({name: config.loss[name] * term for name, term in terms.items()})._replace(collections=collections)


def loss_terms(
    network: QueryNetwork, body: bodies.Body, motions: Motions, intrinsics: Intrinsics, truth: BodyLabels
) -> dict[str, Array]:
    """Each unweighted term by name. Distances in the image are in its heights."""
    columns, rows = (side // network.stride for side in network.size)
    cells = peaks.cell_grid(rows, columns)
    known_joints = jnp.isfinite(truth.joints[..., 0])
    true_joints = jnp.nan_to_num(truth.joints)
    keypoints = network.to_cells(project_joints(true_joints, intrinsics))
    on_map = jnp.clip(keypoints, cells[0], cells[-1])

    traces = motions.anchors[-1].points[..., 0, :]
    queries = match(traces / rows, jax.nn.sigmoid(motions.confidence), on_map[..., 0, :] / rows, truth.visible)
    matched = jnp.broadcast_to(queries[:, None] >= 0, truth.visible.shape)
    seen = matched & truth.visible
    own = _of_queries(motions, queries)
    posed = network.posed(body, own, intrinsics)

    def l1(predicted: Array, target: Array, weights: Array | float = 1.0) -> Array:
        """The mean over the visible people, and the parts whose ground truth is known."""
        weights = weights * jnp.isfinite(target) * seen.reshape(seen.shape + (1,) * (target.ndim - 3))
        return weighted_mean(jnp.abs(predicted - jnp.nan_to_num(target)), weights)

    def located(predicted: Located, joints: list[int]) -> Array:
        targets = on_map[..., joints, :]
        entropy = peaks.cross_entropy(predicted.heatmaps, cells, targets, _TARGET_STD_CELLS)
        return weighted_mean(entropy, seen[..., None]) + _POINT_WEIGHT * l1(predicted.points, targets) / rows

    weights = (known_joints * _JOINT_WEIGHTS)[..., None]
    rotations = geometry.rodrigues(jnp.nan_to_num(truth.pose))
    root_first = weights[..., None] * np.where(np.arange(len(_JOINT_WEIGHTS)), 1, _ROOT_WEIGHT)[:, None, None]
    log_depth = [jnp.log(jnp.maximum(joints[..., 0, 2], _MIN_DEPTH)) for joints in (posed.joints, true_joints)]
    posed_keypoints = network.to_cells(project_joints(posed.joints, intrinsics))
    near_image = (jnp.abs(keypoints - on_map) < rows).all(axis=-1, keepdims=True)
    centered = [joints - joints[..., :1, :] for joints in (posed.joints, true_joints)]
    # In the camera's axes alone, a doubt about somebody's heading would fold their limbs in.
    in_own_axes = [x @ r[..., 0, :, :] for x, r in zip(centered, (posed.rotations, rotations), strict=True)]
    is_person = (queries[..., None] == np.arange(motions.confidence.shape[1])).any(axis=1)
    terms = {
        "trace": sum(located(layer, [0]) for layer in own.anchors) / len(own.anchors),
        "smplx": l1(posed.rotations, rotations, root_first)
        + _COEFFICIENT_WEIGHT * (l1(own.shape[:, None], truth.shape) + l1(own.expression, truth.expression))
        + _LOG_DEPTH_WEIGHT * l1(*log_depth),
        "joints_2d": l1(posed_keypoints, keypoints, weights * near_image) / rows,
        "joints_3d": sum(l1(predicted, target, weights) for predicted, target in (centered, in_own_axes)),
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


def flipped(key: PRNGKeyArray, clips: VideoClip) -> VideoClip:
    """Half of the clips are mirrored."""
    images, intrinsics, truth = clips
    right = clips.images.shape[-2] - 1
    assert truth
    mirrored = VideoClip(
        images[..., ::-1, :],
        intrinsics._replace(center=intrinsics.center * np.array([-1, 1]) + np.array([right, 0])),
        BodyLabels(
            truth.visible,
            truth.boxes[..., [2, 1, 0, 3]] * np.array([-1, 1, -1, 1]) + np.array([right, 0, right, 0]),
            truth.joints[..., SMPLX.mirror, :] * np.array([-1, 1, 1]),
            mirror_pose(truth.pose, SMPLX),
            truth.shape,
            truth.expression,
        ),
    )
    return choose(jax.random.bernoulli(key, shape=(len(images),)), mirrored, clips)
