"""From overlapping windows to people who keep their numbers. A query's index means nothing outside its window."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from hpejax.formats.motion.mot import Tracks
from hpejax.skeletons.body_trees import BODY_JOINTS
from hpejax.structures import Boxes
from hpejax.tasks.maq.networks import Candidates
from hpejax.tracking.tracker import Track, Tracker

_MIN_VISIBILITY = 0.5
_PATIENCE_SECONDS = 2.0  # For how long somebody who is hidden keeps their number.
_COASTING_SECONDS = 0.7  # For how long somebody who is hidden is taken to keep their pace.
# Mean distances between two sets of keypoints, in heights of a person.
_DUPLICATE_DISTANCE = 0.15  # Nearer than this, two queries of one window follow one person.
_MAX_DISTANCE = 0.35  # Two windows agree on a person to within this.
_DRIFT_PER_SECOND = 0.4  # How much farther somebody may be from where they were heading while hidden.

AnyFrame = TypeVar("AnyFrame")


class Sightings(NamedTuple):
    """A row for each visible person in each frame."""

    frame: Int[np.ndarray, " N"]
    person: Int[np.ndarray, " N"]
    found: Candidates

    @property
    def tracks(self) -> Tracks:
        return Tracks(self.frame, self.person, self.found.boxes)


@dataclasses.dataclass(frozen=True)
class _Tracklet:
    """Where somebody was seen in one window."""

    frames: Int[np.ndarray, " N"]
    keypoints: Float[np.ndarray, "N J 2"]
    height: float

    def distance(self, later: "_Tracklet", fps: float) -> float:
        """Over the shared frames, or across a gap at constant velocity. From 1 on, they are two people."""
        _, ours, theirs = np.intersect1d(self.frames, later.frames, return_indices=True)
        if len(ours):
            return _keypoint_distance(self, later, self.keypoints[ours], later.keypoints[theirs]) / _MAX_DISTANCE
        gap = later.frames[0] - self.frames[-1]
        coasted = np.clip(gap, 0, _COASTING_SECONDS * fps) * _velocity(self, later)
        allowed = _MAX_DISTANCE + _DRIFT_PER_SECOND * abs(gap) / fps
        return _keypoint_distance(self, later, self.keypoints[-1] + coasted, later.keypoints[0]) / allowed


def _velocity(*tracklets: _Tracklet) -> Float[np.ndarray, "2"]:
    """Pooled, as a tracklet of one frame says nothing about it."""
    moved = np.sum([(tracklet.keypoints[-1] - tracklet.keypoints[0]).mean(axis=0) for tracklet in tracklets], axis=0)
    return moved / max(sum(tracklet.frames[-1] - tracklet.frames[0] for tracklet in tracklets), 2)


def _keypoint_distance(one: _Tracklet, other: _Tracklet, ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(2 * np.linalg.norm(ours - theirs, axis=-1).mean() / (one.height + other.height))


def windows(frames: Iterable[AnyFrame], length: int) -> Iterator[tuple[int, list[AnyFrame]]]:
    """Each window's first frame number and its frames. Only the last may be short.

    Example:
        >>> list(windows("abcde", 4))
        [(0, ['a', 'b', 'c', 'd']), (2, ['c', 'd', 'e'])]
    """
    stream = iter(frames)
    start = 0
    overlap = _overlap(length)
    window = list(itertools.islice(stream, length))
    while window:
        yield start, window
        fresh = list(itertools.islice(stream, length - overlap))
        if not fresh:
            return
        start += length - overlap
        window = window[length - overlap :] + fresh


def track(
    frames: Iterable[AnyFrame],
    detect: Callable[[list[AnyFrame]], Candidates],
    length: int,
    fps: float,
    threshold: float,
) -> Sightings:
    """Runs `detect` on one window after another. Only the people found are kept, never the frames."""
    tracker = Tracker[_Tracklet](patience=_PATIENCE_SECONDS * fps, max_cost=1)
    parts: list[Sightings] = []
    skipped = _overlap(length) // 2
    for start, window in windows(frames, length):
        found = detect(window + window[-1:] * (length - len(window)))
        visible = (found.visibility > _MIN_VISIBILITY) & (np.arange(length) < len(window))[:, None]
        by_query = people_in(found, visible, threshold, start)
        people = _identify(tracker, list(by_query.values()), start, fps)

        # Each frame of an overlap goes to the window whose middle is nearer.
        first = start + skipped if start else 0
        if parts:
            parts[-1] = _rows(parts[-1], parts[-1].frame < first)
        frame, column = np.nonzero(visible[:, list(by_query)])
        rows = Candidates(*(field[frame, np.array(list(by_query), int)[column]] for field in found))
        parts.append(_rows(Sightings(start + frame, np.array(people, int)[column], rows), start + frame >= first))
    everything = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    return everything._replace(person=np.unique(everything.person, return_inverse=True)[1])


def people_in(
    found: Candidates, visible: Bool[np.ndarray, "T Q"], threshold: float, start: int
) -> dict[int, _Tracklet]:
    """The confident queries, without those whose keypoints repeat a more confident one's."""
    kept: dict[int, _Tracklet] = {}
    for query in np.argsort(-found.confidence[0], kind="stable").tolist():
        frames = np.flatnonzero(visible[:, query])
        if found.confidence[0, query] >= threshold and len(frames):
            height = max(float(Boxes(found.boxes[frames, query]).size.max(axis=-1).mean()), 1)
            tracklet = _Tracklet(start + frames, found.keypoints[frames, query, :BODY_JOINTS], height)
            if not any(_is_duplicate(tracklet, other) for other in kept.values()):
                kept[query] = tracklet
    return kept


def _is_duplicate(tracklet: _Tracklet, other: _Tracklet) -> bool:
    _, ours, theirs = np.intersect1d(tracklet.frames, other.frames, return_indices=True)
    return (
        bool(len(ours))
        and _keypoint_distance(tracklet, other, tracklet.keypoints[ours], other.keypoints[theirs]) < _DUPLICATE_DISTANCE
    )


def _identify(tracker: Tracker[_Tracklet], tracklets: list[_Tracklet], start: int, fps: float) -> list[int]:
    """The identity of each tracklet of the window that starts at this frame."""

    def cost(tracks: list[Track[_Tracklet]]) -> Float[np.ndarray, "N K"]:
        return np.array([[old.state.distance(new, fps) for old in tracks] for new in tracklets])

    people = tracker.update(start, tracklets, cost)
    for person, tracklet in zip(people, tracklets, strict=True):
        tracker.extend(person, tracklet, tracklet.frames[-1])  # Patience counts from there, not from `start`.
    return people


def _overlap(length: int) -> int:
    return max(length // 3, 2)


def _rows(sightings: Sightings, rows: np.ndarray) -> Sightings:
    return jax.tree.map(lambda array: array[rows], sightings)
