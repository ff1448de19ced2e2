"""Attention between sets of tokens."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models import cpu
from hpejax.models.linear import Linear
from hpejax.models.platforms import by_platform

_MAX_STORED_TOKENS = 512  # With more, attention weights would fill the memory, so the gradient computes them again.
_OFFSET_GAIN = 10  # Brings the offset of a near key to about 1.


def attend(
    queries: Float[Array, "B Q W"], keys: Float[Array, "B K W"], values: Float[Array, "B K W"], heads: int
) -> Float[Array, "B Q W"]:
    """Scaled dot-product attention, with each head on its own share of the channels."""

    def natively(*arrays: Array) -> Array:
        q, k, v = (x.reshape(*x.shape[:-1], heads, -1) for x in arrays)
        return jax.nn.dot_product_attention(q, k, v).reshape(queries.shape)

    remat = queries.shape[1] > _MAX_STORED_TOKENS
    on_cpu = functools.partial(cpu.attend, heads=heads, remat=remat)
    return by_platform(queries, keys, values, cpu=on_cpu, default=jax.checkpoint(natively) if remat else natively)


class NearbyAttention(nn.Module):
    """Attention between tokens that have positions.

    Each head prefers some offset from the query, within a reach of its own, and also reports the mean offset of what
    it attended to. Plain attention has to learn both from position embeddings, which is what makes DETR slow to train.
    """

    heads: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "*batch Q W"],
        query_positions: Float[Array, "*batch Q D"],
        context: Float[Array, "*batch K W"],
        key_positions: Float[Array, "*#batch K D"],
    ) -> Float[Array, "*batch Q W"]:
        """The queries `x` attend to `context`. Query and key positions are in image heights."""
        width = x.shape[-1]
        axes = query_positions.shape[-1]
        q, k, v = (
            _split(Linear(width, self.dtype, name=name)(tokens), self.heads)
            for name, tokens in (("query", x), ("key", context), ("value", context))
        )
        reaches = np.geomspace(0.06, 0.4, self.heads, dtype=np.float32)[:, None, None]
        offset, log_reach = self.param("preference", nn.initializers.zeros, (2, self.heads, 1, axes))
        precision = jnp.exp(-2 * log_reach) / reaches**2
        at_query = query_positions[..., None, :, :]
        at_key = jnp.broadcast_to(key_positions[..., None, :, :], (*k.shape[:-1], axes))

        # A Gaussian's exponent is a dot product but for a term that the softmax cancels, so it joins that product.
        linear = precision * (at_query + reaches * offset)
        q = jnp.concatenate([q * q.shape[-1] ** -0.5, linear, jnp.broadcast_to(-precision / 2, linear.shape)], axis=-1)
        logits = jnp.matmul(q, jnp.concatenate([k, at_key, at_key**2], axis=-1).mT, precision="highest")
        attended = jnp.matmul(jax.nn.softmax(logits), jnp.concatenate([v, at_key], axis=-1), precision="highest")
        attended = jnp.concatenate([attended[..., :-axes], _OFFSET_GAIN * (attended[..., -axes:] - at_query)], axis=-1)
        return Linear(width, self.dtype, name="out")(attended.swapaxes(-2, -3).reshape(*x.shape[:-1], -1))


def _split(x: Float[Array, "*batch N W"], heads: int) -> Float[Array, "*batch heads N w"]:
    return x.reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3)
