"""The vision transformer, laid out as DINOv2 is (Oquab et al., 2024)."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.attention import attend
from hpejax.models.convolution import Conv
from hpejax.models.linear import Linear
from hpejax.models.recomputing import RematBlock

_HEAD_WIDTH = 64
_EPSILON = 1e-6
_small = nn.initializers.normal(0.02)


def _patches(images: Float[Array, "B H W C"], side: int) -> Float[Array, "B h w side*side*C"]:
    batch = len(images)
    rows = images.shape[1] // side
    columns = images.shape[2] // side
    return images.reshape(batch, rows, side, columns, -1).swapaxes(2, 3).reshape(batch, rows, columns, -1)


class TransformerBlock(RematBlock):
    """Attention and an MLP, each with a norm before it and a LayerScale after it."""

    dtype: DTypeLike = jnp.float32
    heads: int | None = None
    epsilon: float = _EPSILON

    @nn.compact
    def __call__(self, x: Float[Array, "B N W"]) -> Float[Array, "B N W"]:
        width = x.shape[-1]

        def dense(y: Array, features: int, name: str) -> Array:
            return Linear(features, self.dtype, name=name)(y)

        def layer_scale(name: str) -> Array:
            return self.param(name, nn.initializers.constant(0.3), (width,))

        normal = nn.LayerNorm(self.epsilon, name="norm1")(x)
        q, k, v = (dense(normal, width, name) for name in ("query", "key", "value"))
        heads = self.heads or max(width // _HEAD_WIDTH, 1)
        x += layer_scale("gain1") * dense(attend(q, k, v, heads), width, "out")
        hidden = dense(nn.LayerNorm(self.epsilon, name="norm2")(x), 4 * width, "fc1")
        hidden *= (1 + jax.lax.erf(hidden * 0.5**0.5)) / 2  # GELU. JAX's own goes through erfc, which is slower.
        return x + layer_scale("gain2") * dense(hidden, width, "fc2")


class ViT(nn.Module):
    """By default DINOv2-small. Its position embedding is made for one size of image.

    Attributes:
        frozen: no gradient reaches this many blocks at the start, nor what comes before them.
        stem: patches are embedded by a few convolutions, which learn from far less data (Xiao et al., 2021).
        heads: by default one for each 64 channels.
        epsilon: of the norms.
        summary: a class token joins the patches.
    """

    depth: int = 12
    width: int = 384
    patch: int = 14
    frozen: int = 0
    stem: bool = False
    dtype: DTypeLike = jnp.float32
    heads: int | None = None
    epsilon: float = _EPSILON
    summary: bool = True

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"], train: bool) -> list[Float[Array, "B h w F"]]:
        """One map, with a cell for each patch."""
        if self.stem:
            patches = _patches(images, self.patch // 2)
            for level, (width, stride) in enumerate([(self.width // 2, 1), (self.width, 2)]):
                window = (2 * stride - 1,) * 2
                strides = (stride, stride)
                patches = nn.relu(Conv(width, window, strides, name=f"widen{level}")(patches, train))
                patches += nn.relu(Conv(width, (3, 3), name=f"stem{level}")(patches, train))
        else:
            patches = _patches(images, self.patch)
        batch, rows, columns, _ = patches.shape
        x = Linear(self.width, self.dtype, name="embedding")(patches)
        x += self.param("positions", _small, x.shape[1:])
        x = x.reshape(batch, -1, self.width)
        if self.summary:
            cls_token = jnp.broadcast_to(self.param("summary", _small, (self.width,)), (batch, 1, self.width))
            x = jnp.concatenate([cls_token, x], axis=1)
        for index in range(self.depth):
            x = TransformerBlock(self.dtype, self.heads, self.epsilon, name=f"block{index}")(x)
            x = jax.lax.stop_gradient(x) if index + 1 == self.frozen else x
        return [
            nn.LayerNorm(self.epsilon, name="norm")(x)[:, -rows * columns :].reshape(batch, rows, columns, self.width)
        ]
