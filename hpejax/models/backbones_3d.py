"""The 3D networks of PoseConv3D. At `width` 1 they are the published ones, with pyskl's layer names."""

import functools

import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.convolution import Conv, Sizes, max_pool, scaled
from hpejax.models.resnet import Layer

Volume = Float[Array, "B T H W C"]

_POINT = (1, 1, 1)
_HALVE = (1, 2, 2)


class SlowOnly(nn.Module):
    """A ResNet-50 over frames, whose last two layers also look along time.

    Attributes:
        rgb: the form for video, which is twice as wide and shrinks its input early. Heatmaps are small already.
        halve_time: the last layer has stride 2 along time too.
    """

    blocks: Sizes = (4, 6, 3)
    width: float = 1.0
    rgb: bool = False
    halve_time: bool = False
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        base = scaled(64 if self.rgb else 32, self.width)
        self.conv1 = Conv(base, (1, 7, 7), _HALVE if self.rgb else _POINT, dtype=self.dtype)
        for index, blocks in enumerate(self.blocks):
            remaining = len(self.blocks) - 1 - index
            inner = base << index
            windows = ((3, 1, 1) if remaining < 2 else _POINT, (1, 3, 3))
            strides = _POINT if self.rgb and not index else (2, 2, 2) if self.halve_time and not remaining else _HALVE
            setattr(self, f"layer{index + 1}", Layer(blocks, inner, 4 * inner, windows, strides, dtype=self.dtype))

    def stem(self, x: Volume, train: bool) -> Volume:
        return max_pool(nn.relu(self.conv1(x, train)), (1, 3, 3), _HALVE if self.rgb else _POINT)

    def layer(self, number: int, x: Volume, train: bool) -> Volume:
        return getattr(self, f"layer{number}")(x, train)

    def __call__(self, x: Volume, train: bool) -> Volume:
        x = self.stem(x, train)
        for index in range(len(self.blocks)):
            x = self.layer(index + 1, x, train)
        return x


class C3D(nn.Module):
    """Plain 3x3x3 convolutions in stages of `blocks` each, with average pooling between the stages."""

    blocks: Sizes = (1, 1, 2, 2)
    width: float = 1.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Volume, train: bool) -> Volume:
        for stage, blocks in enumerate(self.blocks):
            if stage:
                x = _average_pool(x)
            features = scaled(32 << min(stage, 3), self.width)
            for index in range(blocks):
                name = f"conv{stage + 1}{chr(ord('a') + index)}"
                x = nn.relu(Conv(features, (3, 3, 3), dtype=self.dtype, name=name)(x, train))
        return x


def _average_pool(x: Volume) -> Volume:
    batch, frames, height, width, channels = x.shape
    even = x[:, :, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(batch, frames, height // 2, 2, width // 2, 2, channels).mean(axis=(3, 5))


class X3D(nn.Module):
    """Inverted bottlenecks around depthwise 3x3x3 convolutions."""

    blocks: Sizes = (2, 5, 3)
    width: float = 1.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Volume, train: bool) -> Volume:
        conv = functools.partial(Conv, dtype=self.dtype)
        base = scaled(24, self.width)
        x = conv(base, (1, 3, 3), _HALVE, scale=None, name="conv1_s")(x, train)
        x = nn.relu(conv(base, (5, 1, 1), depthwise=True, name="conv1_t")(x, train))
        for index, blocks in enumerate(self.blocks):
            features = base << index
            inner = int(2.25 * features)
            windows = (_POINT, (3, 3, 3))
            x = Layer(blocks, inner, features, windows, _HALVE, True, self.dtype, name=f"layer{index + 1}")(x, train)
        return nn.relu(conv(inner, _POINT, name="conv5")(x, train))
