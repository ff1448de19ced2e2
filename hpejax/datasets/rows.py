"""Examples as rows of arrays, in memory or fetched when needed."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import jax
import numpy as np
from jaxtyping import Int, PyTree

Example = TypeVar("Example")


class Rows:
    """A tree of arrays with one row for each example."""

    def __init__(self, arrays: PyTree) -> None:
        self.arrays = jax.tree.map(np.asarray, arrays)

    def __len__(self) -> int:
        return len(jax.tree.leaves(self.arrays)[0])

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"]) -> PyTree:
        """These rows. Nothing is random, so `seeds` are not used."""
        return jax.tree.map(lambda array: array[rows], self.arrays)


@dataclasses.dataclass(frozen=True)
class Lazy(Generic[Example]):
    """So many examples, which `fetch` makes by index when they are needed."""

    count: int
    fetch: Callable[[int], Example]

    def __len__(self) -> int:
        return self.count

    def stacked(self, rows: Int[np.ndarray, " B"]) -> Example:
        """These examples as one batch."""
        return stacked([self.fetch(row) for row in rows.tolist()])


def stacked(examples: Sequence[Example]) -> Example:
    """Trees of arrays as one, with a first axis for the examples."""
    return jax.tree.map(lambda *arrays: np.stack(arrays), *examples)


def fingerprint(arrays: PyTree) -> str:
    """A digest of the values in a tree of arrays."""
    digest = hashlib.sha256()
    for array in jax.tree.leaves(arrays):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
