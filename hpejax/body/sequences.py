"""Fits one person's body to any number of poses."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax.arrays import Scalar
from hpejax.body.fitting import fit_3d
from hpejax.body.markers import MIN_MARKERS, Markers
from hpejax.body.model import Body
from hpejax.body.solver import Fit
from hpejax.runtime import devices
from hpejax.skeletons import Skeleton

_BATCH_ROWS = 32


def fit_motion(body: Body, joints: Float[np.ndarray, "T K 3"], skeleton: Skeleton, *, noise: Scalar = 0.01) -> Fit:
    """`fit_3d` in bounded memory, with one shape for all frames.

    Args:
        joints: one person's, in metres; NaN where missing.

    Returns:
        A pose, a translation and an error for each frame, NaN for a frame with nobody in it; and the one shape.
    """
    known = np.isfinite(joints[:, Markers.of(body, skeleton).indices]).all(axis=-1)
    rows = np.flatnonzero(known.sum(axis=-1) >= MIN_MARKERS)
    if not len(rows):
        raise ValueError(f"fit_motion: `joints` has no frame with {MIN_MARKERS} or more joints of the body")

    def fit(rows: np.ndarray, shape: Array | None) -> Fit:
        return devices.map_rows(
            lambda part: fit_3d(body, part, skeleton, shape=shape, noise=noise), joints[rows], per_device=_BATCH_ROWS
        )

    evenly_spaced = rows[np.linspace(0, len(rows) - 1, _BATCH_ROWS).astype(int)]
    shape = jnp.asarray(np.median(fit(evenly_spaced, None).shape, axis=0))
    pose, _, translation, error = (_scattered(field, rows, len(joints)) for field in fit(rows, shape))
    return Fit(pose, shape, translation, error)


def _scattered(values: Array, rows: np.ndarray, count: int) -> Array:
    result = np.full((count, *values.shape[1:]), np.nan, np.float32)
    result[rows] = values
    return jnp.asarray(result)
