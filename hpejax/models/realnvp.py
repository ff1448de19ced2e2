"""A learned density on the plane (RealNVP, Dinh et al., 2017), for the residual log-likelihood loss."""

import itertools
import math

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float


class RealNVP(nn.Module):
    """Affine couplings over a standard normal, each with a network for its scale and one for its shift."""

    couplings: int = 6
    hidden: int = 64

    @nn.compact
    def __call__(self, points: Float[Array, "*batch 2"]) -> Float[Array, "*batch"]:
        """The log density. It starts close to that of the standard normal."""
        widths = (1, self.hidden, self.hidden, 1)
        layers = []
        for index, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            start = nn.initializers.normal(inputs**-0.5 * (0.01 if outputs == 1 else 1))
            kernel = self.param(f"kernel{index}", start, (self.couplings, 2, inputs, outputs))
            layers.append((kernel, self.param(f"bias{index}", nn.initializers.zeros, (self.couplings, 2, 1, outputs))))

        def couple(state: tuple[Array, Array], weights: list[tuple[Array, Array]]) -> tuple[tuple[Array, Array], Array]:
            kept, moved = state
            hidden = kept[:, None]
            for index, (kernel, bias) in enumerate(weights):
                hidden = (nn.leaky_relu(hidden) if index else hidden) @ kernel + bias
            log_scale = jnp.tanh(hidden[0, :, 0])
            shift = hidden[1, :, 0]
            return ((moved - shift) * jnp.exp(-log_scale), kept), log_scale

        (x, y), log_scales = jax.lax.scan(couple, tuple(points.reshape(-1, 2).T), layers)
        return (-(x**2 + y**2) / 2 - math.log(2 * math.pi) - log_scales.sum(axis=0)).reshape(points.shape[:-1])
