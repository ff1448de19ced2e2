"""Random numbers for augmentation, from one draw.

On a CPU each call into `jax.random` costs about 0.3 s to compile and 0.1 ms to run, however few numbers it
gives. So a function draws all that it needs at once and shapes the numbers afterwards.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree


def uniforms(key: PRNGKeyArray, batch: tuple[int, ...], *shapes: tuple[int, ...]) -> list[Array]:
    """For each shape, an array of `batch + shape` that is uniform on the open interval from 0 to 1."""
    sizes = [math.prod(shape) for shape in shapes]
    numbers = jax.random.uniform(key, (*batch, sum(sizes)), minval=1e-7)
    parts = jnp.split(numbers, np.cumsum(sizes)[:-1], axis=-1)
    return [part.reshape(batch + shape) for part, shape in zip(parts, shapes, strict=True)]


def to_normal(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Standard normal numbers from uniform ones, by the inverse of the distribution function."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform - 1)


def pick(uniform: Float[Array, "*batch K"], allowed: Bool[Array, "*batch K"]) -> Int[Array, "*batch"]:
    """The index of one of the allowed options, each as likely as the others."""
    return jnp.argmax(uniform * allowed, axis=-1)


def choose(rows: Bool[Array, " B"], chosen: PyTree, others: PyTree) -> PyTree:
    """Row by row, `chosen` where `rows` is true and `others` elsewhere."""
    return jax.tree.map(lambda a, b: jnp.where(rows.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, others)
