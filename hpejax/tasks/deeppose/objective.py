"""What each stage learns from: random crops, cut on the device, and the loss on them."""

from collections.abc import Mapping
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

_EXTREME = 3  # How much further an extreme crop is zoomed and shifted.
_TARGET_CELLS = 1.0  # The deviation of a target heatmap.


class Crops(NamedTuple):
    """Boxes in the canvases, and the joints in each box's coordinates: NaN where there is nothing to learn."""

    boxes: Float[Array, "B K 5"]
    targets: Float[Array, "B K J 2"]


def whole_poses(cascade: Cascade, augment: ConfigDict, canvases: Canvas, key: PRNGKeyArray) -> Crops:
    """The first stage's box, moved at random."""
    box = cascade.first_box(canvases)[:, None]
    shares, shift, extreme = uniforms(key, box.shape[:2], (3,), (2,), (1,))
    reach = jnp.where(extreme < augment.extremes, _EXTREME, 1)
    box, keypoints = _varied(cascade, augment, box, canvases.keypoints, shares, reach)
    box = box.at[..., :2].add(reach * augment.shift * (2 * shift - 1) * jnp.abs(box[..., 2:4]))
    return Crops(box, ops.to_box(keypoints, box))


def displaced_joints(
    cascade: Cascade, augment: ConfigDict, errors: Mapping[str, Any], count: int, canvases: Canvas, key: PRNGKeyArray
) -> Crops:
    """`count` crops of each person, each round one joint, and off it by an error such as the stage before makes."""
    batch, joints = len(canvases.box), len(cascade.skeleton)
    shares, choice, noise = uniforms(key, (batch, count), (3,), (joints,), (2,))
    side = cascade.sigma * cascade.crop_diameter(canvases.keypoints)
    box = jnp.broadcast_to(side[:, None, None] * np.array([0, 0, 1, 1, 0]), (batch, count, 5))
    box, keypoints = _varied(cascade, augment, box, canvases.keypoints, shares, 1)
    joint = pick(choice, jnp.isfinite(keypoints).all(axis=-1))
    error = jnp.array(errors["mean"])[joint] + jnp.array(errors["deviation"])[joint] * to_normal(noise)
    truth = jnp.take_along_axis(keypoints, joint[..., None, None], axis=2)
    box = box.at[..., :2].set((truth + ops.from_box(error[..., None, :] / cascade.sigma, box))[..., 0, :])
    own = joint[..., None] == np.arange(joints)
    return Crops(box, jnp.where(own[..., None], ops.to_box(keypoints, box), jnp.nan))


def _varied(
    cascade: Cascade, augment: ConfigDict, box: Array, keypoints: Any, shares: Float[Array, "B K 3"], reach: Any
) -> tuple[Float[Array, "B K 5"], Float[Array, "B K J 2"]]:
    """Zoomed, turned and mirrored. In a mirrored box each joint takes its twin's label."""
    zoom, turn, flip = jnp.split(2 * shares - 1, 3, axis=-1)
    flipped = (flip < 0) & augment.flip & bool(cascade.skeleton.mirror_pairs)
    size = box[..., 2:4] * (1 + augment.zoom) ** (reach * zoom) * jnp.where(flipped, np.array([-1, 1]), 1)
    box = jnp.concatenate([box[..., :2], size, np.radians(augment.rotation) * turn * jnp.abs(turn)], axis=-1)
    return box, jnp.where(flipped[..., None], keypoints[:, None, list(cascade.skeleton.mirror)], keypoints[:, None])


def stage_loss(
    cascade: Cascade, config: ConfigDict, name: str, draw: Any, variables: PyTree, canvases: Canvas, key: PRNGKeyArray
) -> Loss:
    """`draw` is `whole_poses` or `displaced_joints`, with its settings given."""
    network, (crop_key, color_key, dropout_key) = cascade.networks[name], jax.random.split(key, 3)
    boxes, targets = draw(canvases, crop_key)
    crops, targets = cascade.crops(name, canvases, boxes), targets.reshape(-1, *targets.shape[2:])
    crops = recolored(crops, config.augment.color, color_key)
    found, collections = network.apply(variables[name], crops, True, rngs=dropout_key, mutable=["batch_stats"])

    labelled, targets = jnp.isfinite(targets).all(axis=-1), jnp.nan_to_num(targets)
    weights, counts = labelled.astype(jnp.float32), labelled.sum(axis=-1)
    if network.density:
        errors = found.position - targets
        density: Any = network.apply(variables[name], errors / found.scale, method=Regressor.log_density)
        likelihood = losses.residual_log_likelihood(errors, found.scale, log_density=density, weights=weights)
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
    flat, cells = heatmaps.reshape(count, joints, -1), peaks.cell_grid(rows, columns)
    return peaks.cross_entropy(flat, cells, targets * np.array([columns, rows]), _TARGET_CELLS)
