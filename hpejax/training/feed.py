"""Each step's examples. They depend on (seed, stage, step) alone, so a run resumes exactly and on any topology."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import Int, PyTree

from hpejax.protocols import Examples
from hpejax.runtime.devices import Mesh

_MAX_THREADS = 16


@dataclasses.dataclass(frozen=True)
class Feed:
    """Loads this process's share of each batch."""

    examples: Examples
    mesh: Mesh
    batch_size: int
    microbatches: int = 1
    seed: int = 0
    stage: int = 0

    def batches(self, step: int) -> list[PyTree]:
        """The step's microbatches, on the devices."""
        rows = batch_rows(len(self.examples), self.batch_size, seed=self.seed, stage=self.stage, step=step)
        seeds = np.random.SeedSequence([self.seed, self.stage], spawn_key=[step]).generate_state(self.batch_size)
        with _off_the_accelerator():
            loaded = [self.examples.batch(rows[local], seeds[local]) for local in self._local_positions]
        return self.mesh.spread(loaded)

    @contextlib.contextmanager
    def ahead(self, steps: Iterable[int]) -> Iterator[Iterator[list[PyTree]]]:
        """An iterator over these steps' `batches`, in order, which threads prefetch."""
        threads = min(max((os.cpu_count() or 1) // 2, 1), _MAX_THREADS)  # The other cores are for the step.
        upcoming = iter(steps)
        pool = ThreadPoolExecutor(threads, "feed")
        loading: collections.deque[Future[list[PyTree]]] = collections.deque()

        def prefetch(count: int) -> None:
            loading.extend(pool.submit(self.batches, step) for step in itertools.islice(upcoming, count))

        def in_order() -> Iterator[list[PyTree]]:
            while loading:
                prefetch(1)
                yield loading.popleft().result()

        try:
            prefetch(threads + 1)
            yield in_order()
        finally:
            pool.shutdown(cancel_futures=True)

    @functools.cached_property
    def _local_positions(self) -> Int[np.ndarray, "microbatches M"]:
        """Where this process's examples lie in the global batch."""
        positions = np.arange(self.batch_size).reshape(self.microbatches, -1)
        return positions[:, self.mesh.own_rows(positions.shape[1])]


def batch_rows(count: int, batch_size: int, *, seed: int, stage: int, step: int) -> Int[np.ndarray, " B"]:
    """The step's rows of an endless sequence of epochs, each a fresh shuffle of `count` examples.

    Example:
        >>> sorted(batch_rows(4, 4, seed=0, stage=0, step=7).tolist())
        [0, 1, 2, 3]
    """
    epochs, positions = np.divmod(step * batch_size + np.arange(batch_size), count)
    return np.concatenate(
        [_shuffle(count, seed, stage, epoch)[positions[epochs == epoch]] for epoch in range(epochs[0], epochs[-1] + 1)]
    )


@functools.lru_cache(maxsize=2)
def _shuffle(count: int, seed: int, stage: int, epoch: int) -> Int[np.ndarray, " N"]:
    return np.random.default_rng([seed, stage, epoch]).permutation(count)


def _off_the_accelerator() -> contextlib.AbstractContextManager[object]:
    """What a loader computes with JAX would otherwise queue behind the training steps."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS has left the CPU out.
        return contextlib.nullcontext()
