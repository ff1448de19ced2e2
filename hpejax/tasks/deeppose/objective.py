"""What each stage learns from: random crops, cut on the device, and the loss on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import losses, ops
from hpejax.arrays import weighted_mean
from hpejax.models.regressor import Regressor
from hpejax.ops import peaks
from hpejax.ops.colors import recolored
from hpejax.ops.randomness import pick, to_normal, uniforms
from hpejax.protocols import Loss
from hpejax.tasks.deeppose.canvases import Canvas
from hpejax.tasks.deeppose.networks import Cascade
from hpejax.tasks.deeppose.spec import JointErrors

_EXTREME = 3  # How much further an extreme crop is zoomed and shifted.
_TARGET_STD = 1.0  # Of a target heatmap's Gaussian, in cells.


class LabelledCrops(NamedTuple):
    """Boxes in the canvases, and the joints in each box's coordinates: NaN where there is nothing to learn."""

    boxes: Float[Array, "B K 5"]
    targets: Float[Array, "B K J 2"]


def whole_poses(cascade: Cascade, augment: ConfigDict, canvases: Canvas, key: PRNGKeyArray) -> LabelledCrops:
    """The first stage's box, moved at random."""
    box = cascade.first_box(canvases)[:, None]
    shares, shift, extreme = uniforms(key, box.shape[:2], (3,), (2,), (1,))
    reach = jnp.where(extreme < augment.extremes, _EXTREME, 1)
    box, keypoints = _augmented(cascade, augment, box, canvases.keypoints, shares, reach)
    box = box.at[..., :2].add(reach * augment.shift * (2 * shift - 1) * jnp.abs(box[..., 2:4]))
    return LabelledCrops(box, ops.to_box(keypoints, box))


def displaced_joints(
    cascade: Cascade, augment: ConfigDict, errors: JointErrors, count: int, canvases: Canvas, key: PRNGKeyArray
) -> LabelledCrops:
    """`count` crops of each person, each around one joint, and off it by an error such as the stage before makes."""
    batch = len(canvases.box)
    joints = len(cascade.skeleton)
    shares, choice, noise = uniforms(key, (batch, count), (3,), (joints,), (2,))
    side = cascade.sigma * cascade.crop_diameter(canvases.keypoints)
    box = jnp.broadcast_to(side[:, None, None] * np.array([0, 0, 1, 1, 0]), (batch, count, 5))
    box, keypoints = _augmented(cascade, augment, box, canvases.keypoints, shares, 1)
    joint = pick(choice, jnp.isfinite(keypoints).all(axis=-1))
    error = jnp.array(errors.mean)[joint] + jnp.array(errors.deviation)[joint] * to_normal(noise)
    ground_truth = jnp.take_along_axis(keypoints, joint[..., None, None], axis=2)
    box = box.at[..., :2].set((ground_truth + ops.from_box(error[..., None, :] / cascade.sigma, box))[..., 0, :])
    own = joint[..., None] == np.arange(joints)
    return LabelledCrops(box, jnp.where(own[..., None], ops.to_box(keypoints, box), jnp.nan))


def _augmented(
    cascade: Cascade,
    augment: ConfigDict,
    box: Float[Array, "B K 5"],
    keypoints: Float[Any, "B J 2"],
    shares: Float[Array, "B K 3"],
    reach: Array | int,
) -> tuple[Float[Array, "B K 5"], Float[Array, "B K J 2"]]:
    """Zoomed, rotated and mirrored. In a mirrored box each joint takes its twin's label."""
    zoom, rotation, flip = jnp.split(2 * shares - 1, 3, axis=-1)
    flipped = (flip < 0) & augment.flip & bool(cascade.skeleton.mirror_pairs)
    size = box[..., 2:4] * (1 + augment.zoom) ** (reach * zoom) * jnp.where(flipped, np.array([-1, 1]), 1)
    box = jnp.concatenate([box[..., :2], size, np.radians(augment.rotation) * rotation * jnp.abs(rotation)], axis=-1)
    return box, jnp.where(flipped[..., None], keypoints[:, None, list(cascade.skeleton.mirror)], keypoints[:, None])


def stage_loss(
    cascade: Cascade,
    config: ConfigDict,
    name: str,
    draw: Callable[[Canvas, PRNGKeyArray], LabelledCrops],
    variables: PyTree,
    canvases: Canvas,
    key: PRNGKeyArray,
) -> Loss:
    """The loss of the stage of this name. `draw` is `whole_poses` or `displaced_joints`, with its settings given."""
    network = cascade.networks[name]
    crop_key, color_key, dropout_key = jax.random.split(key, 3)
    boxes, targets = draw(canvases, crop_key)
    crops = cascade.crops(name, canvases, boxes)
    targets = targets.reshape(-1, *targets.shape[2:])
    crops = recolored(crops, config.augment.color, color_key)
    found, collections = network.apply(variables[name], crops, True, rngs=dropout_key, mutable=["batch_stats"])

    labelled = jnp.isfinite(targets).all(axis=-1)
    targets = jnp.nan_to_num(targets)
    weights = labelled.astype(jnp.float32)
    counts = labelled.sum(axis=-1)
    if network.density:
        residuals = found.position - targets
        density: Any = network.apply(variables[name], residuals / found.scale, method=Regressor.log_density)
        likelihood = losses.residual_log_likelihood(residuals, found.scale, log_density=density, weights=weights)
        terms = {"likelihood": weighted_mean(likelihood, counts)}
    else:
        squared = losses.joint_squared_distance(found.position, targets, weights=weights)
        terms = {"squared_distance": weighted_mean(squared, counts)}
    if found.heatmaps is not None:
        inside = labelled & (jnp.abs(targets) <= 0.5).all(axis=-1)
        terms["heatmap"] = config.loss.heatmap * weighted_mean(_cross_entropy(found.heatmaps, targets), inside)
    return Loss.of(terms)._replace(collections=collections)


def _cross_entropy(heatmaps: Float[Array, "N J h w"], targets: Float[Array, "N J 2"]) -> Float[Array, "N J"]:
    count, joints, rows, columns = heatmaps.shape
    flat = heatmaps.reshape(count, joints, -1)
    cells = peaks.cell_grid(rows, columns)
    return peaks.cross_entropy(flat, cells, targets * np.array([columns, rows]), _TARGET_STD)
