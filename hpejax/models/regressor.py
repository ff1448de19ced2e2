"""From a crop to the joints in it. Coordinates run from -0.5 to 0.5 across the crop."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.convolution import Conv
from hpejax.models.realnvp import RealNVP
from hpejax.ops.peaks import cell_grid, local_soft_argmax

_MIN_SCALE = 1e-3  # Bounds the likelihood.
_FIRST_SCALE_LOGIT = -2.5  # An untrained network expects errors of 8% of the crop.
_PEAK_STD = 2.5  # In cells, of the window that a heatmap is read through.


class Joints(NamedTuple):
    """Where each joint is, the expected size of its error, and the log-probability of each cell if there are cells."""

    position: Float[Array, "B J 2"]
    scale: Float[Array, "B J 2"]
    heatmaps: Float[Array, "B J h w"] | None = None


def _scale(logit: Array) -> Array:
    return _MIN_SCALE + nn.sigmoid(logit + _FIRST_SCALE_LOGIT)


class DenseHead(nn.Module):
    """DeepPose's direct regression: fully connected layers on the whole of the last map.

    Attributes:
        channels: the map is first narrowed to so many; 0 leaves it as it is.
    """

    joints: int
    hidden: tuple[int, ...] = (4096, 4096)
    dropout: float = 0.0
    channels: int = 0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, maps: Sequence[Float[Array, "B h w F"]], train: bool) -> Float[Array, "B J 4"]:
        x = Conv(self.channels, (1, 1), dtype=self.dtype, name="reduce")(maps[-1], train) if self.channels else maps[-1]
        x = x.reshape(len(x), -1)
        for features in self.hidden:
            x = nn.Dropout(self.dropout, deterministic=not train)(nn.relu(nn.Dense(features, dtype=self.dtype)(x)))
        raw = nn.Dense(4 * self.joints, kernel_init=nn.initializers.zeros, name="out")(x).reshape(len(x), -1, 4)
        return raw * np.array([0.1, 0.1, 1, 1], np.float32)  # Joints lie a few tenths of the crop from its middle.

    def mirrored(self, raw: Array) -> Array:
        return raw * np.array([-1, 1, 1, 1])

    def decode(self, raw: Array) -> Joints:
        return Joints(raw[..., :2], _scale(raw[..., 2:]))


class HeatmapHead(nn.Module):
    """Regression through a soft-argmax, on maps four times as fine as the backbone's last."""

    joints: int
    channels: int = 128
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, maps: Sequence[Float[Array, "B ... F"]], train: bool) -> Float[Array, "B h w J 3"]:
        x = nn.relu(Conv(self.channels, (1, 1), dtype=self.dtype, name="reduce")(maps[-1], train))
        for level in (1, 2):
            features = self.channels >> (level - 1)
            x = Conv(features, (3, 3), upsample=True, dtype=self.dtype, name=f"up{level}")(x, train)
            if level < len(maps) and maps[-1 - level].shape[1:3] == x.shape[1:3]:
                x += Conv(features, (1, 1), dtype=self.dtype, name=f"skip{level}")(maps[-1 - level], train)
            x = nn.relu(x)
        raw = nn.Dense(3 * self.joints, kernel_init=nn.initializers.normal(0.01), name="out")(x)
        return raw.reshape(*x.shape[:3], self.joints, 3)

    def mirrored(self, raw: Array) -> Array:
        return raw[:, :, ::-1]

    def decode(self, raw: Array) -> Joints:
        batch, rows, columns, joints, _ = raw.shape
        cells = cell_grid(rows, columns)
        flat = raw.reshape(batch, -1, joints, 3).transpose(3, 0, 2, 1)
        heatmaps = nn.log_softmax(flat[0])
        weights, log_mass = local_soft_argmax(heatmaps, cells, _PEAK_STD)
        position = jnp.matmul(weights, cells / np.array([columns, rows]), precision="highest")
        # What lies away from the peak is a rival, and widens the error to expect.
        logit = jnp.einsum("bjn,abjn->abj", jax.lax.stop_gradient(weights), flat[1:])
        logit = logit - jax.lax.stop_gradient(log_mass) - 2
        return Joints(position, _scale(jnp.moveaxis(logit, 0, -1)), heatmaps.reshape(batch, joints, rows, columns))


class Regressor(nn.Module):
    """A backbone and a head. With a `density` of its errors, it can learn the `scale` of each joint."""

    backbone: nn.Module
    head: DenseHead | HeatmapHead
    density: RealNVP | None = None

    def __call__(
        self, crops: Float[Array, "B H W 3"], train: bool = False, mirror: tuple[int, ...] | None = None
    ) -> Joints:
        """From `standardized` crops. Given each joint's twin as `mirror`, it averages over a crop's mirror image."""
        both = jnp.concatenate([crops, crops[:, :, ::-1]]) if mirror else crops
        raw = self.head(self.backbone(both, train), train)
        if mirror:
            raw = (raw[: len(crops)] + self.head.mirrored(raw[len(crops) :])[..., list(mirror), :]) / 2
        joints = self.head.decode(raw)
        if self.density and self.is_initializing():
            self.log_density(joints.position)
        return joints

    def log_density(self, errors: Float[Array, "*batch 2"]) -> Float[Array, "*batch"]:
        """The log density of errors that have been divided by their `scale`."""
        assert self.density
        return self.density(errors)
