"""Fully connected residual blocks."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.recomputing import RematBlock


def dense(x: Float[Array, "*batch I"], features: int, dtype: DTypeLike, name: str) -> Float[Array, "*batch O"]:
    """A dense layer that starts as PyTorch's do, with weights and bias uniform within 1 / sqrt(inputs)."""
    bound = x.shape[-1] ** -0.5

    def uniform(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return nn.Dense(features, dtype=dtype, kernel_init=uniform, bias_init=uniform, name=name)(x)


class PlainBlock(RematBlock):
    """CanonPose's block: two layers, with a leaky ReLU after each and after the sum."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "*batch W"]) -> Float[Array, "*batch W"]:
        hidden = nn.leaky_relu(dense(x, x.shape[-1], self.dtype, "first"))
        return nn.leaky_relu(x + nn.leaky_relu(dense(hidden, x.shape[-1], self.dtype, "second")))


class GatedBlock(RematBlock):
    """A normalised block with a SiLU gate. Depth is a product of image features, which a gate forms directly."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "*batch W"]) -> Float[Array, "*batch W"]:
        width = x.shape[-1]
        normal = nn.RMSNorm(use_scale=False, dtype=self.dtype)(x)
        gated = nn.silu(dense(normal, width, self.dtype, "gate")) * dense(normal, width, self.dtype, "value")
        return x + dense(gated, width, self.dtype, "out")
