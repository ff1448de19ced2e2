"""Residual blocks over images or volumes, and the ResNet for images."""

import functools

import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.convolution import Conv, Sizes, max_pool, scaled
from hpejax.models.recomputing import RematBlock


class Block(RematBlock):
    """A residual block. With two `windows` it is a bottleneck, whose second of three convolutions has the stride."""

    inner: int
    features: int
    windows: tuple[Sizes, ...]
    strides: Sizes
    depthwise: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "B ... I"], train: bool) -> Float[Array, "B ... O"]:
        conv = functools.partial(Conv, dtype=self.dtype)
        point = (1,) * len(self.strides)
        if len(self.windows) == 1:
            y = nn.relu(conv(self.inner, self.windows[0], self.strides, name="conv1")(x, train))
            y = conv(self.features, self.windows[0], scale=0.0, name="conv2")(y, train)
        else:
            y = nn.relu(conv(self.inner, self.windows[0], name="conv1")(x, train))
            y = conv(self.inner, self.windows[1], self.strides, self.depthwise, name="conv2")(y, train)
            y = conv(self.features, point, scale=0.0, name="conv3")(y if self.depthwise else nn.relu(y), train)
        if self.strides != point or x.shape[-1] != self.features:
            x = conv(self.features, point, self.strides, name="downsample")(x, train)
        return nn.relu(x + y)


class Layer(nn.Module):
    """A run of blocks, of which the first carries the stride."""

    blocks: int
    inner: int
    features: int
    windows: tuple[Sizes, ...]
    strides: Sizes
    depthwise: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "B ... I"], train: bool) -> Float[Array, "B ... O"]:
        for index in range(self.blocks):
            strides = (1,) * len(self.strides) if index else self.strides
            block = Block(self.inner, self.features, self.windows, strides, self.depthwise, self.dtype, name=str(index))
            x = block(x, train)
        return x


class ResNet(nn.Module):
    """By default ResNet-50 (He et al., 2016). ResNet-18 has `blocks` (2, 2, 2, 2) and no `bottleneck`."""

    blocks: Sizes = (3, 4, 6, 3)
    bottleneck: bool = True
    width: float = 1.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"], train: bool) -> list[Float[Array, "B ... F"]]:
        """Each layer's features, at strides 4, 8 and so on. Cell i of a map lies at pixel i * stride."""
        base = scaled(64, self.width)
        x = max_pool(nn.relu(Conv(base, (7, 7), (2, 2), dtype=self.dtype, name="conv1")(images, train)), (3, 3), (2, 2))
        windows, growth = (((1, 1), (3, 3)), 4) if self.bottleneck else (((3, 3),), 1)
        maps = []
        for index, blocks in enumerate(self.blocks):
            inner = base << index
            strides = (2, 2) if index else (1, 1)
            layer = Layer(blocks, inner, growth * inner, windows, strides, dtype=self.dtype, name=f"layer{index + 1}")
            x = layer(x, train)
            maps.append(x)
        return maps
