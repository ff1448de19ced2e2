"""Batch normalisation in training, with a hand-written gradient. XLA's own takes a CPU several times as long."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Channels = Float[Array, " C"]
Normalized = tuple[Float[Array, "B ... C"], Channels, Channels]


def normalize_batch(x: Float[Array, "B ... C"], scale: Channels, bias: Channels, *, epsilon: float) -> Normalized:
    """The batch normalised by its own mean and variance; and those two, without a gradient."""
    # The barriers make the compiler store an array, rather than fuse its making into each of its uses.
    return _normalize(jax.lax.optimization_barrier(x), scale, bias, epsilon)


def _channel_sums(*arrays: Float[Array, "B ... C"]) -> Float[Array, "K C"]:
    return jnp.stack([_channel_sum(x) for x in arrays])


def _channel_sum(x: Float[Array, "B ... C"]) -> Channels:
    """Adding some slices first makes it ten times as fast."""
    x = x.reshape(len(x), -1, x.shape[-1])
    parts = next(count for count in (8, 7, 4, 2, 1) if not x.shape[1] % count)
    return functools.reduce(jnp.add, jnp.split(x, parts, axis=1)).reshape(-1, x.shape[-1]).sum(axis=0)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def _normalize(x: Array, scale: Channels, bias: Channels, epsilon: float) -> Normalized:
    return _forward(x, scale, bias, epsilon)[0]


def _forward(x: Array, scale: Channels, bias: Channels, epsilon: float) -> tuple[Normalized, tuple[Array, ...]]:
    mean, mean_square = _channel_sums(x, x * x) / (x.size // len(scale))
    variance = jnp.maximum(mean_square - mean**2, 0)
    y = (x - mean) * (jax.lax.rsqrt(variance + epsilon) * scale) + bias
    return (y, mean, variance), (x, mean, variance, scale)


def _backward(epsilon: float, saved: tuple[Array, ...], cotangents: Normalized) -> tuple[Array, Channels, Channels]:
    x, mean, variance, scale = saved
    cotangent = jax.lax.optimization_barrier(cotangents[0])
    count = x.size // len(scale)
    inverse_std = jax.lax.rsqrt(variance + epsilon)
    bias_gradient, moment = _channel_sums(cotangent, cotangent * (x - mean))
    projected = cotangent - bias_gradient / count - (x - mean) * (moment * inverse_std**2 / count)
    x_gradient = jax.lax.optimization_barrier(projected * (inverse_std * scale))
    return x_gradient, moment * inverse_std, bias_gradient


_normalize.defvjp(_forward, _backward)
