"""Which examples a step sees. It depends on (seed, stage, step) alone, so a run resumes exactly."""

import functools

import numpy as np
from jaxtyping import Int


def batch_rows(count: int, batch_size: int, *, seed: int, stage: int, step: int) -> Int[np.ndarray, " B"]:
    """The step's rows of an endless sequence of epochs, each a fresh shuffle of `count` examples."""
    epochs, places = np.divmod(step * batch_size + np.arange(batch_size), count)
    return np.concatenate(
        [_shuffle(count, seed, stage, epoch)[places[epochs == epoch]] for epoch in range(epochs[0], epochs[-1] + 1)]
    )


def batch_seeds(batch_size: int, *, seed: int, stage: int, step: int) -> Int[np.ndarray, " B"]:
    """A seed for each row of the step's batch."""
    return np.random.SeedSequence([seed, stage], spawn_key=[step]).generate_state(batch_size)


@functools.lru_cache(maxsize=2)
def _shuffle(count: int, seed: int, stage: int, epoch: int) -> Int[np.ndarray, " N"]:
    return np.random.default_rng([seed, stage, epoch]).permutation(count)
