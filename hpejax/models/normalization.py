"""Batch normalisation with PyTorch's settings."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from hpejax.models.platforms import by_platform, cpu_optimization_barrier

_MOMENTUM, _EPSILON = 0.9, 1e-5

Channels = Float[Array, " C"]


class BatchNorm(nn.Module):
    """It has the variables of Flax's own, which takes a CPU several times as long. The scale starts at `scale`."""

    scale: float = 1.0

    @nn.compact
    def __call__(self, x: Float[Array, "*batch C"], train: bool) -> Float[Array, "*batch C"]:
        shape, values = x.shape[-1:], x.astype(jnp.float32)
        mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        variance = self.variable("batch_stats", "var", jnp.ones, shape)
        scale = self.param("scale", nn.initializers.constant(self.scale), shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        if not train:
            return _shifted(values, mean.value, variance.value, scale, bias).astype(x.dtype)
        y, *moments = _normalized(cpu_optimization_barrier(values), scale, bias)
        if not self.is_initializing():
            for running, moment in zip((mean, variance), moments, strict=True):
                running.value = _MOMENTUM * running.value + (1 - _MOMENTUM) * moment
        return y.astype(x.dtype)


def _shifted(x: Array, mean: Channels, variance: Channels, scale: Channels, bias: Channels) -> Array:
    return (x - mean) * (jax.lax.rsqrt(variance + _EPSILON) * scale) + bias


def _sums(*arrays: Float[Array, "B ... C"]) -> Float[Array, "K C"]:
    """Each one's sum for each channel."""
    return jnp.stack([by_platform(x, cpu=_folded_sum, default=_sum) for x in arrays])


def _sum(x: Array) -> Channels:
    return x.reshape(-1, x.shape[-1]).sum(axis=0)


def _folded_sum(x: Array) -> Channels:
    """Adding some slices first makes it ten times as fast."""
    x = x.reshape(len(x), -1, x.shape[-1])
    parts = next(count for count in (8, 7, 4, 2, 1) if not x.shape[1] % count)
    return _sum(functools.reduce(jnp.add, jnp.split(x, parts, axis=1)))


@jax.custom_vjp
def _normalized(x: Array, scale: Channels, bias: Channels) -> tuple[Array, Channels, Channels]:
    """By its own mean and variance, which it also gives, without a gradient."""
    return _forward(x, scale, bias)[0]


def _forward(x: Array, scale: Channels, bias: Channels) -> tuple[tuple[Array, Array, Array], tuple[Array, ...]]:
    mean, square = _sums(x, x * x) / (x.size // len(scale))
    variance = jnp.maximum(square - mean**2, 0)
    return (_shifted(x, mean, variance, scale, bias), mean, variance), (x, mean, variance, scale)


def _backward(kept: tuple[Array, ...], cotangents: tuple[Array, ...]) -> tuple[Array, Channels, Channels]:
    (x, mean, variance, scale), cotangent = kept, cpu_optimization_barrier(cotangents[0])
    count, precision = x.size // len(scale), jax.lax.rsqrt(variance + _EPSILON)
    for_bias, for_scale = _sums(cotangent, cotangent * (x - mean))
    for_x = (cotangent - for_bias / count - (x - mean) * (for_scale * precision**2 / count)) * (precision * scale)
    return cpu_optimization_barrier(for_x), for_scale * precision, for_bias


_normalized.defvjp(_forward, _backward)
