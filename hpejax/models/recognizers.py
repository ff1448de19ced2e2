"""Action classifiers: over one volume, and RGBPose-Conv3D over video and heatmaps together."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.backbones_3d import SlowOnly, Volume
from hpejax.models.convolution import Conv, kaiming
from hpejax.models.normalization import BatchNorm

Logits = Float[Array, "B K"]

_LATERAL_WINDOW = (7, 1, 1)


def _classify(features: Volume, classes: int, dropout: float, train: bool, name: str) -> Logits:
    pooled = nn.Dropout(dropout, deterministic=not train)(features.mean(axis=(1, 2, 3), dtype=jnp.float32))
    return nn.Dense(classes, kernel_init=nn.initializers.normal(0.01), name=name)(pooled)


class Recognizer(nn.Module):
    """A backbone, the mean over its volume, and a linear layer."""

    backbone: nn.Module
    classes: int
    dropout: float = 0.5

    @nn.compact
    def __call__(self, volume: Volume, *, train: bool = False) -> Logits:
        return _classify(self.backbone(volume, train), self.classes, self.dropout, train, "fc_cls")


class RGBPose(nn.Module):
    """Two SlowOnly paths that exchange features before each of their last two layers.

    The video has four times the heatmaps' height and width, and a whole fraction of their frames.
    """

    rgb_path: SlowOnly
    pose_path: SlowOnly
    classes: int
    dropout: float = 0.5
    pose_to_rgb: bool = True
    rgb_to_pose: bool = True

    @nn.compact
    def __call__(self, video: Volume, heatmaps: Volume, *, train: bool = False) -> tuple[Logits, Logits]:
        """The logits of the RGB path and of the pose path."""
        stride = heatmaps.shape[1] // video.shape[1]
        dtype = self.pose_path.dtype
        rgb = self.rgb_path.layer(2, self.rgb_path.layer(1, self.rgb_path.stem(video, train), train), train)
        pose = self.pose_path.layer(1, self.pose_path.stem(heatmaps, train), train)
        for number in (1, 2):
            for_rgb = [rgb]
            for_pose = [pose]
            channels = pose.shape[-1]
            if self.pose_to_rgb:
                name = f"pose_to_rgb{number}"
                lateral = Conv(channels, _LATERAL_WINDOW, (stride, 1, 1), scale=None, dtype=dtype, name=name)
                for_rgb.append(lateral(pose, train))
            if self.rgb_to_pose:
                for_pose.append(_Stretch(channels // 4, stride, dtype, name=f"rgb_to_pose{number}")(rgb, train))
            rgb = self.rgb_path.layer(number + 2, jnp.concatenate(for_rgb, axis=-1), train)
            pose = self.pose_path.layer(number + 1, jnp.concatenate(for_pose, axis=-1), train)
        return (
            _classify(rgb, self.classes, self.dropout, train, "fc_rgb"),
            _classify(pose, self.classes, self.dropout, train, "fc_pose"),
        )


class _Stretch(nn.Module):
    """A transposed convolution that gives `stride` frames for each one, then normalisation and a ReLU."""

    features: int
    stride: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Volume, train: bool) -> Volume:
        kernel = self.param("kernel", kaiming, (*_LATERAL_WINDOW, self.features, x.shape[-1]))
        reach = _LATERAL_WINDOW[0] // 2
        y = jax.lax.conv_transpose(
            x.astype(self.dtype),
            kernel.astype(self.dtype),
            (self.stride, 1, 1),
            [(reach, reach + self.stride - 1), (0, 0), (0, 0)],
            transpose_kernel=True,
        )
        return nn.relu(BatchNorm(name="bn")(y, train))
