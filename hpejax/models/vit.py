"""The vision transformer, laid out as DINOv2 is (Oquab et al., 2024)."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.attention import attend
from hpejax.models.convolution import Conv
from hpejax.models.linear import Linear
from hpejax.models.platforms import by_platform
from hpejax.models.recomputing import RematBlock

_HEAD_WIDTH = 64
_MAX_KEPT_TOKENS = 512  # With more, attention weights would fill the memory, so the gradient computes them again.
_small = nn.initializers.normal(0.02)


def _patches(images: Float[Array, "B H W C"], side: int) -> Float[Array, "B h w side*side*C"]:
    batch, rows, columns = len(images), images.shape[1] // side, images.shape[2] // side
    return images.reshape(batch, rows, side, columns, -1).swapaxes(2, 3).reshape(batch, rows, columns, -1)


class Block(RematBlock):
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "B N W"]) -> Float[Array, "B N W"]:
        width = x.shape[-1]

        def dense(y: Array, features: int, name: str) -> Array:
            return Linear(features, self.dtype, name=name)(y)

        def gain(name: str) -> Array:
            return self.param(name, nn.initializers.constant(0.3), (width,))

        normal = nn.LayerNorm(name="norm1")(x)
        q, k, v = (dense(normal, width, name) for name in ("query", "key", "value"))
        x += gain("gain1") * dense(_attention(q, k, v), width, "out")
        hidden = dense(nn.LayerNorm(name="norm2")(x), 4 * width, "fc1")
        hidden *= (1 + jax.lax.erf(hidden * 0.5**0.5)) / 2  # GELU. JAX's own goes through erfc, which is slower.
        return x + gain("gain2") * dense(hidden, width, "fc2")


def _attention(*qkv: Float[Array, "B N W"]) -> Float[Array, "B N W"]:
    heads = max(qkv[0].shape[-1] // _HEAD_WIDTH, 1)
    plain = functools.partial(attend, heads=heads)
    if qkv[0].shape[1] <= _MAX_KEPT_TOKENS:
        return plain(*qkv)

    def head_by_head(parts: tuple[Array, ...]) -> Array:
        """A CPU's compiler would still hold the weights of all layers at once, unless each is inside a loop."""
        split = tuple(jnp.moveaxis(x.reshape(*x.shape[:-1], heads, -1), -2, 0) for x in parts)
        each = jax.lax.map(jax.checkpoint(lambda one: plain(*one, heads=1)), split)
        return jnp.moveaxis(each, 0, -2).reshape(parts[0].shape)

    return by_platform(qkv, cpu=head_by_head, default=jax.checkpoint(lambda parts: plain(*parts)))


class ViT(nn.Module):
    """By default DINOv2-small. Its position embedding is made for one size of image.

    Attributes:
        frozen: no gradient reaches this many blocks at the start, nor what comes before them.
        stem: patches are embedded by a few convolutions, which learn from far less data (Xiao et al., 2021).
    """

    depth: int = 12
    width: int = 384
    patch: int = 14
    frozen: int = 0
    stem: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"], train: bool) -> list[Float[Array, "B h w F"]]:
        """One map, with a cell for each patch."""
        if self.stem:
            patches = _patches(images, self.patch // 2)
            for level, (width, stride) in enumerate([(self.width // 2, 1), (self.width, 2)]):
                window, strides = (2 * stride - 1,) * 2, (stride, stride)
                patches = nn.relu(Conv(width, window, strides, name=f"widen{level}")(patches, train))
                patches += nn.relu(Conv(width, (3, 3), name=f"stem{level}")(patches, train))
        else:
            patches = _patches(images, self.patch)
        batch, rows, columns, _ = patches.shape
        x = Linear(self.width, self.dtype, name="embedding")(patches)
        x += self.param("positions", _small, x.shape[1:])
        summary = jnp.broadcast_to(self.param("summary", _small, (self.width,)), (batch, 1, self.width))
        x = jnp.concatenate([summary, x.reshape(batch, -1, self.width)], axis=1)
        for index in range(self.depth):
            x = Block(self.dtype, name=f"block{index}")(x)
            x = jax.lax.stop_gradient(x) if index + 1 == self.frozen else x
        return [nn.LayerNorm(name="norm")(x)[:, 1:].reshape(batch, rows, columns, self.width)]
