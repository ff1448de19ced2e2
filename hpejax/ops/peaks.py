"""Reading positions from heatmaps, and teaching heatmaps positions. All lengths are in cells, and maps are flat."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def cell_grid(rows: int, columns: int) -> Float[np.ndarray, "N 2"]:
    """The x and y of each cell, row by row, from the middle of the map."""
    axes = (np.arange(count, dtype=np.float32) - (count - 1) / 2 for count in (columns, rows))
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


def log_gaussian(
    cells: Float[np.ndarray, "N 2"], center: Float[Array, "*batch 2"], deviation: float | Array
) -> Float[Array, "*batch N"]:
    """Up to a constant."""
    return -0.5 * ((cells[:, 0] - center[..., :1]) ** 2 + (cells[:, 1] - center[..., 1:]) ** 2) / deviation**2


def local_soft_argmax(
    heatmaps: Float[Array, "*batch N"], cells: Float[np.ndarray, "N 2"], deviation: float
) -> tuple[Float[Array, "*batch N"], Float[Array, "*batch"]]:
    """Weights for a soft-argmax near the peak of log-probabilities, and the log of how much of the map that holds.

    Over the whole map, the mean would fall between two ankles or two people.
    """
    near = heatmaps + log_gaussian(cells, jnp.asarray(cells)[jnp.argmax(heatmaps, axis=-1)], deviation)
    held = jax.nn.logsumexp(near, axis=-1)
    return jnp.exp(near - held[..., None]), held


def cross_entropy(
    heatmaps: Float[Array, "*batch N"],
    cells: Float[np.ndarray, "N 2"],
    targets: Float[Array, "*batch 2"],
    deviation: float,
) -> Float[Array, "*batch"]:
    """Against a small Gaussian. A soft-argmax alone says nothing to a heatmap whose peak is far off."""
    return -jnp.sum(jax.nn.softmax(log_gaussian(cells, targets, deviation)) * heatmaps, axis=-1)
