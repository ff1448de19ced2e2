"""Decides which tracks of calibrated, synchronised cameras are one person, by correlation clustering.

Tracks are cut into short pieces, so that one that slips to somebody else does little harm. Pieces attract or repel
each other by their `affinity`, and the strongest bonds are closed first. Many cameras thus outvote two.
"""

import collections
import dataclasses
import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from hpejax.multiview.bearings import affinity, length
from hpejax.multiview.views import Sample, View, instants, rig_of
from hpejax.tracking.people import center_and_radius
from hpejax.tracking.tracks import MAX_SLOTS, pack

Edges = tuple[Int[np.ndarray, " E"], Int[np.ndarray, " E"], Float[np.ndarray, " E"]]

_PIECE_SECONDS = 0.5
# Bonds are in seconds times affinity. That of a track's successive pieces is a third of two cameras' on one person.
_CONTINUITY = 0.12
_CONTINUITY_IN_A_CROWD = 0.03  # With somebody else within a body radius, where tracks slip.
_SPLIT_FRAMES = 2  # For so long a detector may report one person as two halves.
_LEAST_AFFINITY = -1.5  # A bad detection is as bad as a stranger's, and no worse.
_COST_OF_EXCHANGED_SIDES = 0.3
_BLOCK = 1000  # Instants compared at once.


def associate(views: Sequence[View], period: float) -> list[Int[np.ndarray, "T K"]]:
    """The person in each slot of each view, or -1. The views are compared every `period` seconds."""
    pieces = _Pieces(views)
    times = instants(views, period)
    edges = [*pieces.within_cameras()]
    for start in range(0, len(times) if len(views) > 1 else 0, _BLOCK):
        edges += pieces.between_cameras(times[start : start + _BLOCK], period)
    person = np.append(cluster(len(pieces.keys), edges), -1)
    return [person[piece] for piece in pieces.of_views]


def by_person(views: Sequence[View], people: Sequence[Int[np.ndarray, "T K"]]) -> list[View]:
    """The views with one slot for each person at a time, the same in all, and the person as `track`."""
    person = np.concatenate([labels[labels >= 0] for labels in people])
    time = np.concatenate([view.time[np.nonzero(labels >= 0)[0]] for view, labels in zip(views, people, strict=True)])
    counts = np.bincount(person)
    first, last = np.full((2, len(counts)), [[np.inf], [-np.inf]])
    np.minimum.at(first, person, time)
    np.maximum.at(last, person, time)
    order = np.argsort(-counts, kind="stable")
    slots = np.empty(len(counts), int)
    slots[order] = pack(zip(first[order], last[order] + max(view.period for view in views), strict=True))
    count = min(slots.max() + 1, MAX_SLOTS)

    def rearranged(view: View, labels: np.ndarray) -> View:
        rows, old = np.nonzero((labels >= 0) & (slots[labels] < count))
        new = slots[labels[rows, old]]
        keypoints, shapes = np.zeros((2, len(view.time), count, *view.keypoints.shape[2:]), np.float32)
        track = np.full(keypoints.shape[:2], -1)
        for target, source in ((keypoints, view.keypoints), (shapes, view.shapes), (track, labels)):
            target[rows, new] = source[rows, old]
        return dataclasses.replace(view, keypoints=keypoints, shapes=shapes, track=track)

    return list(map(rearranged, views, people))


def cluster(count: int, edges: Iterable[Edges]) -> Int[np.ndarray, " N"]:
    """Greedy additive edge contraction: joins the two groups with the largest sum of weights, while that is positive.

    Example:
        >>> cluster(3, [(np.array([0, 1, 0]), np.array([1, 2, 2]), np.array([3.0, 1.0, -2.0]))]).tolist()
        [0, 0, 1]
    """
    bonds: list[dict[int, float]] = [collections.defaultdict(float) for _ in range(count)]
    for first, second, weights in edges:
        pairs, index = np.unique(first * count + second, return_inverse=True)
        for pair, weight in zip(pairs.tolist(), np.bincount(index, weights).tolist(), strict=True):
            one, other = divmod(pair, count)
            bonds[one][other] += weight
            bonds[other][one] += weight
    heap = [(-weight, one, other) for one in range(count) for other, weight in bonds[one].items() if weight > 0]
    heapq.heapify(heap)
    parent = np.arange(count)
    while heap:
        weight, kept, merged = heapq.heappop(heap)
        if bonds[kept].get(merged) != -weight:
            continue
        if len(bonds[kept]) < len(bonds[merged]):
            kept, merged = merged, kept
        parent[merged] = kept
        del bonds[kept][merged], bonds[merged][kept]
        for other, bond in bonds[merged].items():
            del bonds[other][merged]
            total = bonds[kept][other] = bonds[other][kept] = bonds[kept][other] + bond
            if total > 0:
                heapq.heappush(heap, (-total, kept, other))
        bonds[merged].clear()
    while (parent != parent[parent]).any():
        parent = parent[parent]
    return np.unique(parent, return_inverse=True)[1]


class _Pieces:
    """Numbers the pieces by camera, track and time."""

    def __init__(self, views: Sequence[View]) -> None:
        self.views = views
        self.start = min(view.time[0] - view.period for view in views)
        self.chunks = int((max(view.time[-1] + view.period for view in views) - self.start) / _PIECE_SECONDS) + 2
        self.tracks = max(view.track.max() for view in views) + 1
        keys = [self._key(index, view.track, view.time)[view.track >= 0] for index, view in enumerate(views)]
        self.keys = np.unique(np.concatenate(keys))
        self.of_views = [self.number(index, view.track, view.time) for index, view in enumerate(views)]

    def _key(self, view: int, track: Int[np.ndarray, "N K"], times: Float[np.ndarray, " N"]) -> np.ndarray:
        return (view * self.tracks + track) * self.chunks + ((times - self.start) // _PIECE_SECONDS).astype(int)[
            :, None
        ]

    def number(self, view: int, track: Int[np.ndarray, "N K"], times: Float[np.ndarray, " N"]) -> np.ndarray:
        key = self._key(view, track, times)
        number = np.searchsorted(self.keys, key).clip(max=len(self.keys) - 1)
        return np.where((track >= 0) & (self.keys[number] == key), number, -1)

    def within_cameras(self) -> Iterator[Edges]:
        """A track's pieces attract each other, and those that one camera sees at once can never be one person."""
        is_crowded = np.zeros(len(self.keys), bool)
        for view, pieces in zip(self.views, self.of_views, strict=True):
            center, radius = center_and_radius(view.keypoints)
            for pair in map(list, itertools.combinations(range(pieces.shape[1]), 2)):
                rows = np.flatnonzero((pieces[:, pair] >= 0).all(axis=1))[:, None]
                first, second = pieces[rows, pair].T
                _, pair_of, frames = np.unique(first * len(self.keys) + second, return_inverse=True, return_counts=True)
                yield first, second, np.where(frames[pair_of] > _SPLIT_FRAMES, -np.inf, 0)
                is_near = length(np.diff(center[rows, pair], axis=1)[:, 0]) < radius[rows, pair].max(axis=1)
                is_crowded[pieces[rows, pair][is_near]] = True
        earlier = np.flatnonzero(np.diff(self.keys // self.chunks) == 0)
        yield (
            earlier,
            earlier + 1,
            np.where(is_crowded[earlier] | is_crowded[earlier + 1], _CONTINUITY_IN_A_CROWD, _CONTINUITY),
        )

    def between_cameras(self, times: Float[np.ndarray, " N"], period: float) -> Iterator[Edges]:
        sample = Sample.of(self.views, times)
        bearings = sample.bearings(self.views)
        mirror = list(self.views[0].skeleton.mirror)
        depth_reversed = sample.shapes[..., mirror, :] * np.array([1, 1, -1], np.float32)
        exchanged = Sample(sample.keypoints[..., mirror, :], depth_reversed, sample.track).bearings(self.views)
        pieces = [self.number(view, sample.track[..., view], times) for view in range(len(self.views))]
        position = rig_of(self.views).position
        for one, other in itertools.combinations(range(len(self.views)), 2):
            instant, first, second = np.nonzero((pieces[one][:, :, None] >= 0) & (pieces[other][:, None] >= 0))
            sways = self.views[one].sways or self.views[other].sways
            scores = [
                affinity(
                    position[other] - position[one],
                    bearings.at(instant, first, one),
                    candidate.at(instant, second, other),
                    sways=sways,
                )
                for candidate in (bearings, exchanged)
            ]
            score = np.fmax(scores[0], scores[1] - _COST_OF_EXCHANGED_SIDES).clip(min=_LEAST_AFFINITY)
            yield pieces[one][instant, first], pieces[other][instant, second], period * np.nan_to_num(score)
