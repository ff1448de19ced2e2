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
    cells: Float[np.ndarray, "N 2"], center: Float[Array, "*batch 2"], std: float | Array
) -> Float[Array, "*batch N"]:
    """The log density of an isotropic Gaussian at each cell, without its normalising constant."""
    return -0.5 * ((cells[:, 0] - center[..., :1]) ** 2 + (cells[:, 1] - center[..., 1:]) ** 2) / std**2


def local_soft_argmax(
    heatmaps: Float[Array, "*batch N"], cells: Float[np.ndarray, "N 2"], std: float
) -> tuple[Float[Array, "*batch N"], Float[Array, "*batch"]]:
    """A soft-argmax near a heatmap's peak. Over the whole map, the mean would fall between two ankles or two people.

    Args:
        heatmaps: log-probabilities.
        cells: from `cell_grid`.
        std: of the Gaussian window around the peak.

    Returns:
        Each cell's weight, so that weights @ cells is the position; and the log of the probability in the window.
    """
    near = heatmaps + log_gaussian(cells, jnp.asarray(cells)[jnp.argmax(heatmaps, axis=-1)], std)
    log_mass = jax.nn.logsumexp(near, axis=-1)
    return jnp.exp(near - log_mass[..., None]), log_mass


def cross_entropy(
    heatmaps: Float[Array, "*batch N"],
    cells: Float[np.ndarray, "N 2"],
    targets: Float[Array, "*batch 2"],
    std: float,
) -> Float[Array, "*batch"]:
    """The cross-entropy of log-probabilities against a Gaussian of this `std` around each ground truth position.

    A soft-argmax alone gives no gradient to a heatmap whose peak is far off.
    """
    return -jnp.sum(jax.nn.softmax(log_gaussian(cells, targets, std)) * heatmaps, axis=-1)
