"""Batch normalisation with PyTorch's settings."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from hpejax.models import cpu
from hpejax.models.platforms import by_platform

_MOMENTUM = 0.9
_EPSILON = 1e-5

Channels = Float[Array, " C"]


class BatchNorm(nn.Module):
    """It has the variables of Flax's own, which takes a CPU several times as long. The scale starts at `scale`."""

    scale: float = 1.0

    @nn.compact
    def __call__(self, x: Float[Array, "*batch C"], train: bool) -> Float[Array, "*batch C"]:
        shape = x.shape[-1:]
        values = x.astype(jnp.float32)
        mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        variance = self.variable("batch_stats", "var", jnp.ones, shape)
        scale = self.param("scale", nn.initializers.constant(self.scale), shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        if not train:
            return _normalize(values, mean.value, variance.value, scale, bias).astype(x.dtype)
        on_cpu = functools.partial(cpu.normalize_batch, epsilon=_EPSILON)
        y, *moments = by_platform(values, scale, bias, cpu=on_cpu, default=_normalize_batch)
        if not self.is_initializing():
            for running, moment in zip((mean, variance), moments, strict=True):
                running.value = _MOMENTUM * running.value + (1 - _MOMENTUM) * moment
        return y.astype(x.dtype)


def _normalize(x: Array, mean: Channels, variance: Channels, scale: Channels, bias: Channels) -> Array:
    return (x - mean) * (jax.lax.rsqrt(variance + _EPSILON) * scale) + bias


def _normalize_batch(x: Array, scale: Channels, bias: Channels) -> tuple[Array, Channels, Channels]:
    """The batch normalised by its own mean and variance; and those two, without a gradient."""
    axes = tuple(range(x.ndim - 1))
    mean = x.mean(axes)
    variance = jnp.maximum(jnp.square(x).mean(axes) - mean**2, 0)
    return _normalize(x, mean, variance, scale, bias), jax.lax.stop_gradient(mean), jax.lax.stop_gradient(variance)
