"""Examples that fit in memory."""

import hashlib

import jax
import numpy as np
from jaxtyping import Int, PyTree


class Rows:
    """A tree of arrays with one row for each example."""

    def __init__(self, arrays: PyTree) -> None:
        self.arrays = jax.tree.map(np.asarray, arrays)

    def __len__(self) -> int:
        return len(jax.tree.leaves(self.arrays)[0])

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"]) -> PyTree:
        return jax.tree.map(lambda array: array[rows], self.arrays)


def fingerprint(arrays: PyTree) -> str:
    """A digest of the values in a tree of arrays."""
    digest = hashlib.sha256()
    for array in jax.tree.leaves(arrays):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
