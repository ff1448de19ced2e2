"""Time offsets from the cameras' sound, which also works when nobody moves."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import signal

LOUDNESS_RATE = 200  # Values a second.

_MIN_OVERLAP = 1.0  # Seconds.
_PEAK_WIDTH = 0.1  # Seconds.
_MIN_PEAK = 7.0  # In standard deviations of chance.
_MIN_LEAD = 1.3  # Over the next peak, which in music is a beat away.


def sound_offsets(loudness: Sequence[Float[np.ndarray, " _"] | None]) -> Float[np.ndarray, " V"]:
    """The seconds at which each recording starts, on the clock of one of them; NaN where the sound does not tell."""
    offsets = np.full((len(loudness),) * 2, np.nan)
    for (one, first), (other, second) in itertools.combinations(enumerate(loudness), 2):
        if first is not None and second is not None and (lag := _lag(first, second)) is not None:
            offsets[[one, other, one, other], [other, one, one, other]] = lag, -lag, 0, 0
    return offsets[np.isfinite(offsets).sum(axis=1).argmax()]


def _lag(first: np.ndarray, second: np.ndarray) -> float | None:
    """When the second starts within the first, by the onsets of sounds, as microphones differ in all else."""
    if min(len(first), len(second)) <= _MIN_OVERLAP * LOUDNESS_RATE:
        return None
    one, other = (np.diff(np.log(level + 0.1 * level.mean() + 1e-9)).clip(min=0) for level in (first, second))
    one, other = ((onsets - onsets.mean()) / (onsets.std() + 1e-9) for onsets in (one, other))
    overlap = signal.correlate(np.ones_like(one), np.ones_like(other))
    scores = signal.correlate(one, other) / np.sqrt(overlap.clip(min=1)) * (overlap > _MIN_OVERLAP * LOUDNESS_RATE)
    lags = signal.correlation_lags(len(one), len(other)) / LOUDNESS_RATE
    best = scores.argmax()
    rival = scores[np.abs(lags - lags[best]) > _PEAK_WIDTH].max()
    return float(lags[best]) if scores[best] > max(_MIN_PEAK, _MIN_LEAD * rival) else None
