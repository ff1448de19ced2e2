"""Scaled dot-product attention, with the heads as leading axes of its products."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Tokens = Float[Array, "B N W"]


def attend(queries: Tokens, keys: Tokens, values: Tokens, *, heads: int, remat: bool) -> Tokens:
    """Each head attends on its own share of the channels. With `remat`, the gradient computes the weights again."""
    if not remat:
        return _all_heads(queries, keys, values, heads)
    # A CPU's compiler would still hold the weights of all layers at once, unless each is inside a loop.
    by_head = tuple(jnp.moveaxis(x.reshape(*x.shape[:-1], heads, -1), -2, 0) for x in (queries, keys, values))
    results = jax.lax.map(jax.checkpoint(lambda head: _all_heads(head[0], head[1], head[2], 1)), by_head)
    return jnp.moveaxis(results, 0, -2).reshape(queries.shape)


def _all_heads(queries: Tokens, keys: Tokens, values: Tokens, heads: int) -> Tokens:
    q, k, v = (x.reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3) for x in (queries, keys, values))
    weights = jax.nn.softmax((q * q.shape[-1] ** -0.5 @ k.mT).astype(jnp.float32))
    return (weights.astype(v.dtype) @ v).swapaxes(-2, -3).reshape(queries.shape)
