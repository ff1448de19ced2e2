"""Motions as Queries (Liu et al., 2025): each query follows one person through a clip.

Positions are in cells of the feature map, from its middle.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.attention import NearbyAttention
from hpejax.models.linear import Linear
from hpejax.models.recomputing import RematBlock
from hpejax.models.resnet import Block
from hpejax.ops.peaks import cell_grid, local_soft_argmax, log_gaussian

ROTATIONS = 53  # SMPL-X's joints without the eyes.
COEFFICIENTS = 10  # Of shape, and of expression.

_PEAK_STD = 1.5  # In cells, of the window that a heatmap is read through.
_FRAMES_PER_HEIGHT = 32  # To attention, so many frames are as far as the image is high.
# How far a heatmap strays from the anchor before it, in heights of the image.
_FIRST_REACH = 0.2
_LATER_REACH = 0.15
_KERNEL_CHANNELS = 32
_JOINT_CHANNELS = 8
# A head's output of 0 means a typical person: this bounding box around the anchor, in image heights, and this scale.
_DEFAULT_BOX = np.array([-0.1, -0.2, 0.1, 0.2], np.float32)
_DEFAULT_LOG_SCALE = -1.3
_small = nn.initializers.normal(0.003)


class Located(NamedTuple):
    """K points for each query and frame: their log-probability in each cell, and where that puts them."""

    heatmaps: Float[Array, "B T Q K N"]
    points: Float[Array, "B T Q K 2"]


class Motions(NamedTuple):
    """What each query has found. Rotations are 6D, and the root's is relative to the ray through the person."""

    anchors: tuple[Located, ...]  # After each layer.
    joints: Located | None
    boxes: Float[Array, "B T Q 4"]  # Left, top, right and bottom.
    visibility: Float[Array, "B T Q"]  # Logits.
    confidence: Float[Array, "B Q"]
    pelvis: Float[Array, "B T Q 2"]  # Unlike the anchor, it may lie outside the image.
    log_scale: Float[Array, "B T Q"]  # Of image heights to the metre, at the pelvis.
    rotations: Float[Array, "B T Q 53 6"]
    shape: Float[Array, "B Q 10"]
    expression: Float[Array, "B T Q 10"]


class FeedForward(nn.Module):
    features: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "*batch W"]) -> Float[Array, "*batch F"]:
        hidden = nn.silu(Linear(2 * x.shape[-1], self.dtype, name="hidden")(nn.LayerNorm()(x)))
        return Linear(self.features, kernel_init=_small, name="out")(hidden)


class DynamicConvolution(nn.Module):
    """Each query writes a 1 x 1 kernel for each point, which is run over its frame's features."""

    points: int
    reach: float

    @nn.compact
    def __call__(
        self, queries: Float[Array, "B T Q W"], features: Float[Array, "B T h w W"], near: Float[Array, "B T Q 2"]
    ) -> tuple[Located, Float[Array, "B T Q K N"]]:
        """Also returns the weights that each point was read with."""
        batch, frames, rows, columns, width = features.shape
        cells = cell_grid(rows, columns)
        keys = Linear(_KERNEL_CHANNELS)(features.reshape(batch, frames, -1, width))
        kernels = Linear(self.points * _KERNEL_CHANNELS)(nn.LayerNorm()(queries)) * _KERNEL_CHANNELS**-0.5
        logits = kernels.reshape(batch, frames, -1, _KERNEL_CHANNELS) @ keys.mT
        logits = logits.reshape(*near.shape[:3], self.points, -1)
        heatmaps = nn.log_softmax(logits + log_gaussian(cells, near, self.reach * rows)[..., None, :])
        weights, _ = local_soft_argmax(heatmaps, cells, _PEAK_STD)
        return Located(heatmaps, weights @ cells), weights


class QueryLayer(RematBlock):
    """Self-attention between queries, cross-attention into the frame, and attention along each query's frames."""

    heads: int
    among_queries: bool
    temporal: bool
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T Q W"], features: Float[Array, "B T h w W"], anchors: Float[Array, "B T Q 2"]
    ) -> Float[Array, "B T Q W"]:
        batch, frames, rows, columns, width = features.shape
        positions = anchors / rows
        cells = cell_grid(rows, columns) / rows

        def attention(name: str, x: Array, query_positions: Array, *keys: Array) -> Array:
            """`keys` are the context and its positions. Without them it is self-attention."""
            normal = nn.LayerNorm(name=f"{name}_norm")(x)
            keys = keys or (normal, query_positions)
            return x + NearbyAttention(self.heads, self.dtype, name=name)(normal, query_positions, *keys)

        def along_time(x: Array) -> Array:
            time = np.arange(frames, dtype=np.float32)[:, None, None] / _FRAMES_PER_HEIGHT
            with_time = jnp.concatenate([positions, jnp.broadcast_to(time, (*x.shape[:3], 1))], -1)
            return attention("temporal", x.swapaxes(1, 2), with_time.swapaxes(1, 2)).swapaxes(1, 2)

        if self.among_queries:
            x = attention("self", x, positions)
        elif self.temporal:
            x = along_time(x)
        x = attention("cross", x, positions, features.reshape(batch, frames, -1, width), cells)
        if self.among_queries and self.temporal:
            x = along_time(x)
        return x + FeedForward(width, self.dtype, name="feed_forward")(x)


class MotionQueries(nn.Module):
    """The whole network. Its work does not depend on how many people there are.

    Attributes:
        layers: those that localise, and those of the motion decoder.
        joints: how many joints each query also finds heatmaps for, to give the decoder; 0 for none.
        temporal: whether a query attends to itself in other frames.
    """

    backbone: nn.Module
    queries: int = 100
    width: int = 256
    heads: int = 8
    layers: tuple[int, int] = (3, 2)
    joints: int = 0
    temporal: bool = True
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, clips: Float[Array, "B T H W 3"], train: bool = False) -> Motions:
        """From `standardized` frames."""
        batch, frames = clips.shape[:2]
        width = self.width
        maps = Linear(width, self.dtype, name="narrow")(self.backbone(clips.reshape(-1, *clips.shape[2:]), train)[-1])
        features = maps.reshape(batch, frames, *maps.shape[1:])
        conv3d = Block(width // 4, width, ((1, 1, 1), (3, 3, 3)), (1, 1, 1), name="conv3d")
        features = nn.LayerNorm(name="norm")(features + conv3d(features, train))
        rows, columns = features.shape[2:4]
        flat = features.reshape(batch, frames, rows * columns, width)

        x = jnp.broadcast_to(
            self.param("queries", nn.initializers.normal(0.3), (self.queries, width)),
            (batch, frames, self.queries, width),
        )
        anchors = jnp.broadcast_to(_initial_anchors(self.queries) * np.array([columns, rows]), (*x.shape[:3], 2))
        found = []
        for index in range(self.layers[0]):
            x = QueryLayer(self.heads, True, self.temporal, self.dtype, name=f"locate{index}")(x, features, anchors)
            reach = _LATER_REACH if index else _FIRST_REACH
            located, weights = DynamicConvolution(1, reach, name=f"anchor{index}")(x, features, anchors)
            anchors = jax.lax.stop_gradient(located.points[..., 0, :])
            at_anchor = [x, weights[..., 0, :] @ flat, anchors / rows]
            x += Linear(width, self.dtype, name=f"enhance{index}")(jnp.concatenate(at_anchor, axis=-1))
            found.append(located)

        joints = None
        if self.joints:
            joints, weights = DynamicConvolution(self.joints, _FIRST_REACH, name="joints")(x, features, anchors)
            looks = weights.reshape(batch, frames, -1, rows * columns) @ Linear(_JOINT_CHANNELS, name="looks")(flat)
            offsets = 8 * (joints.points - anchors[..., None, :]) / rows
            parts = [part.reshape(*x.shape[:3], -1) for part in (offsets, looks)]
            x += Linear(width, name="with_joints")(jnp.concatenate(parts, axis=-1))
        for index in range(self.layers[1]):
            layer = QueryLayer(self.heads, not index, self.temporal, self.dtype, name=f"decode{index}")
            x = layer(x, features, anchors)

        anchors = found[-1].points[..., 0, :]
        sides, visibility, confidence, shift, log_scale = jnp.split(FeedForward(9, name="place")(x), [4, 5, 6, 8], -1)
        sizes = [6 * ROTATIONS, 6 * ROTATIONS + COEFFICIENTS]
        rotations, shape, expression = jnp.split(FeedForward(sizes[1] + COEFFICIENTS, name="body")(x), sizes, -1)
        return Motions(
            anchors=tuple(found),
            joints=joints,
            boxes=jnp.tile(anchors, 2) + rows * (_DEFAULT_BOX + sides / 8),
            visibility=visibility[..., 0],
            confidence=confidence[..., 0].mean(axis=1),
            pelvis=anchors + rows * shift / 8,
            log_scale=log_scale[..., 0] / 2 + _DEFAULT_LOG_SCALE,
            rotations=rotations.reshape(*x.shape[:3], ROTATIONS, 6) / 2 + np.array([1, 0, 0, 0, 1, 0]),
            shape=shape.mean(axis=1),
            expression=expression,
        )


def _initial_anchors(count: int) -> Float[np.ndarray, "Q 2"]:
    """Where each query first looks, as shares of the image: evenly from left to right, and at scattered heights."""
    index = np.arange(count) + 0.5
    return np.stack([index / count - 0.5, 0.6 * (index * 0.618034 % 1 - 0.5)], axis=-1).astype(np.float32)
