"""A network's first variables."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import PRNGKeyArray, PyTree


def initial_variables(module: nn.Module, key: PRNGKeyArray, *shapes: tuple[int, ...]) -> PyTree:
    """For inputs of these shapes. The program runs once, so optimising it would take longer than it saves."""
    examples = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    quickly = None if isinstance(key, jax.core.Tracer) else {"xla_backend_optimization_level": 0}
    return jax.jit(lambda key: module.lazy_init(key, *examples), compiler_options=quickly)(key)
