"""An event camera that watches a video."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from hpejax.formats.events.recording import Events, Frame

_DARK = 5.0  # Grey levels added before the logarithm, as a real pixel is insensitive in the dark.


class EventSensor(NamedTuple):
    """A pixel fires each time its log intensity has moved by its threshold. Between frames that moves evenly.

    Attributes:
        mismatch: the relative standard deviation of the pixels' thresholds.
        noise: the events a second that each pixel fires for no reason.
    """

    threshold: float = 0.2
    mismatch: float = 0.1
    noise: float = 0.1

    def watch(self, frames: Iterable[Frame], random: np.random.Generator) -> Iterator[Events]:
        """The events from each frame to the next, in order of time."""
        frames = iter(frames)
        first = next(frames)
        start = first.t
        before = _log_intensity(first.grey)
        width = first.grey.shape[1]
        thresholds = (self.threshold * np.exp(random.normal(0, self.mismatch, before.size))).astype(np.float32)
        level = before.copy()  # Where each pixel last fired.
        for end, grey in frames:
            now = _log_intensity(grey)
            active = np.flatnonzero(np.abs(now - level) >= thresholds)
            steps = np.copysign(thresholds[active], (now - level)[active])
            counts = ((now - level)[active] / steps).astype(int)
            pixel = np.repeat(active, counts)
            step = np.repeat(steps, counts)
            crossed = level[pixel] + step * (np.arange(len(pixel)) + 1 - np.repeat(np.cumsum(counts) - counts, counts))
            change = now[pixel] - before[pixel]
            share = (crossed - before[pixel]) / np.where(change == 0, 1, change)
            level[active] += counts * steps

            strays = random.poisson(self.noise * now.size * (end - start) / 1e6)
            pixel = np.concatenate([pixel, random.integers(now.size, size=strays)])
            on = np.concatenate([step > 0, random.random(strays) < 0.5])
            t = np.clip(np.concatenate([share, random.random(strays)]) * (end - start), 0, end - start - 1).astype(int)
            yield Events(start + t, pixel % width, pixel // width, on).select(np.argsort(t, kind="stable"))
            start = end
            before = now


def _log_intensity(grey: UInt8[np.ndarray, "H W"]) -> Float[np.ndarray, " N"]:
    return np.log(grey.ravel() + np.float32(_DARK))
