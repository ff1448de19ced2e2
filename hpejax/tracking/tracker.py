"""Gives identities to what is detected, frame after frame."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

State = TypeVar("State")


class Track(NamedTuple, Generic[State]):
    """What was last seen of somebody, such as a bounding box, and in which frame."""

    state: State
    frame: int


class Tracker(Generic[State]):
    """Each detection continues the track that the cheapest assignment gives it, or starts a new one.

    Args:
        patience: a track ends once it has not been seen for more than so many frames.
        max_cost: from this cost on, a detection is somebody else.
    """

    def __init__(self, patience: float, max_cost: float) -> None:
        self._patience = patience
        self._max_cost = max_cost
        self._tracks: dict[int, Track[State]] = {}
        self._started = 0

    def live(self, frame: int) -> dict[int, Track[State]]:
        """The tracks that have not ended by this frame, by identity."""
        self._tracks = {key: track for key, track in self._tracks.items() if frame - track.frame <= self._patience}
        return dict(self._tracks)

    def extend(self, identity: int, state: State, frame: int) -> None:
        """Continues a track whose identity is known."""
        self._tracks[identity] = Track(state, frame)

    def update(
        self, frame: int, found: Sequence[State], cost: Callable[[list[Track[State]]], Float[np.ndarray, "N K"]]
    ) -> list[int]:
        """The identity of each of N detections. `cost` compares them with K live tracks, where both are positive."""
        live = self.live(frame)
        matched = {}
        if live and len(found):
            costs = cost(list(live.values()))
            pairs = zip(*linear_sum_assignment(np.minimum(costs, self._max_cost)), strict=True)
            matched = {row: list(live)[column] for row, column in pairs if costs[row, column] < self._max_cost}
        for row, state in enumerate(found):
            if row not in matched:
                matched[row] = self._started
                self._started += 1
            self.extend(matched[row], state, frame)
        return [matched[row] for row in range(len(found))]
