"""One person from frame to frame: each pose gives the region in which the next is looked for."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from hpejax.detection.estimator import Estimate

# Keypoints move with their crop, so it is steadied by a one-euro filter (Casiez et al., 2012). These are MediaPipe's
# settings, as angular frequencies in a frame of its 30 a second.
_MIN_CUTOFF = 2 * np.pi * 0.01 / 30
_CUTOFF_PER_SPEED = 2 * np.pi * 10
_SPEED_CUTOFF = 2 * np.pi / 30
_RADIUS = 0.4  # From a region's centre to the top of its person, as a share of its height.


class Sighting(NamedTuple):
    """An `Estimate` in a track. Its axis is its region's centre and the top of its person.

    Attributes:
        steady, velocity: the filtered axis, and the axis's step in a frame.
    """

    frame: int
    track: int
    keypoints: Float[np.ndarray, "J 3"]
    score: float
    region: Float[np.ndarray, " 5"]
    colors: Float[np.ndarray, "parts 4"]
    steady: Float[np.ndarray, "2 2"]
    velocity: Float[np.ndarray, "2 2"]

    @classmethod
    def first(cls, frame: int, track: int, estimate: Estimate) -> Self:
        return cls(frame, track, *estimate, _axis(estimate.region), np.zeros((2, 2)))

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.keypoints, self.score, self.region, self.colors)

    def followed_by(self, frame: int, estimate: Estimate) -> Self:
        axis = _axis(estimate.region)
        velocity = _low_pass(self.velocity, axis - _axis(self.region), _SPEED_CUTOFF)
        return type(self)(frame, self.track, *estimate, self._steadied(axis, velocity), velocity)

    def next_regions(self, count: int) -> list[Float[np.ndarray, " 5"]]:
        """For the next frame; and for the one after it, if `count` is 2, as if the person went on as before."""
        axes = [self.steady, self._steadied(_axis(self.region) + self.velocity, self.velocity)]
        regions = []
        for center, top in axes[:count]:
            x, y = top - center
            height = np.hypot(x, y) / _RADIUS
            regions.append(np.array([*center, height * self.region[2] / self.region[3], height, np.arctan2(x, -y)]))
        return regions

    def _steadied(self, axis: np.ndarray, velocity: np.ndarray) -> Float[np.ndarray, "2 2"]:
        speed = np.abs(velocity) / (2 * _RADIUS * self.region[3])
        return _low_pass(self.steady, axis, _MIN_CUTOFF + _CUTOFF_PER_SPEED * speed)


def stacked(sightings: Sequence[Sighting]) -> dict[str, np.ndarray]:
    """Each field, with a row for each sighting."""
    return {name: np.array([getattr(sighting, name) for sighting in sightings]) for name in Sighting._fields}


def _axis(region: Float[np.ndarray, " 5"]) -> Float[np.ndarray, "2 2"]:
    x, y, _, height, angle = region.tolist()
    return np.array([[x, y], [x + _RADIUS * height * np.sin(angle), y - _RADIUS * height * np.cos(angle)]])


def _low_pass(old: np.ndarray, new: np.ndarray, cutoff: float | np.ndarray) -> np.ndarray:
    return old + cutoff / (1 + cutoff) * (new - old)
