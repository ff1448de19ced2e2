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
from hpejax.tasks.maq.networks import Candidates
from hpejax.tracking.people import owners

_VISIBLE = 0.5
_PATIENCE_SECONDS = 2.0
_COASTING_SECONDS = 0.7  # For how long somebody who is hidden is taken to keep their pace.
# Mean distances between two sets of keypoints, in heights of a person.
_DUPLICATE = 0.15
_SAME_PERSON = 0.35
_STRAYING_PER_SECOND = 0.4

Frame = TypeVar("Frame")


class Sightings(NamedTuple):
    """A row for each visible person in each frame."""

    frame: Int[np.ndarray, " N"]
    person: Int[np.ndarray, " N"]
    found: Candidates

    @property
    def tracks(self) -> Tracks:
        return Tracks(self.frame, self.person, self.found.boxes)


@dataclasses.dataclass(frozen=True)
class _Trail:
    """Where somebody was seen in one window."""

    frames: Int[np.ndarray, " N"]
    keypoints: Float[np.ndarray, "N J 2"]
    height: float

    def distance(self, later: "_Trail", fps: float) -> float:
        """In the frames that both have; or, across a gap, from where this one was heading. 1 is the most to accept."""
        _, ours, theirs = np.intersect1d(self.frames, later.frames, return_indices=True)
        if len(ours):
            return _apart(self, later, self.keypoints[ours], later.keypoints[theirs]) / _SAME_PERSON
        gap = later.frames[0] - self.frames[-1]
        coasted = np.clip(gap, 0, _COASTING_SECONDS * fps) * _velocity(self, later)
        allowed = _SAME_PERSON + _STRAYING_PER_SECOND * abs(gap) / fps
        return _apart(self, later, self.keypoints[-1] + coasted, later.keypoints[0]) / allowed


def _velocity(*trails: _Trail) -> Float[np.ndarray, "2"]:
    """Pooled, as a trail of one frame says nothing about it."""
    moved = np.sum([(trail.keypoints[-1] - trail.keypoints[0]).mean(axis=0) for trail in trails], axis=0)
    return moved / max(sum(trail.frames[-1] - trail.frames[0] for trail in trails), 2)


def _apart(one: _Trail, other: _Trail, ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(2 * np.linalg.norm(ours - theirs, axis=-1).mean() / (one.height + other.height))


def windows(frames: Iterable[Frame], length: int) -> Iterator[tuple[int, list[Frame]]]:
    """Each window's first frame number and its frames. Only the last may be short."""
    stream, start, overlap = iter(frames), 0, _overlap(length)
    window = list(itertools.islice(stream, length))
    while window:
        yield start, window
        fresh = list(itertools.islice(stream, length - overlap))
        start, window = start + length - overlap, fresh and window[length - overlap :] + fresh


def track(
    frames: Iterable[Frame], detect: Callable[[list[Frame]], Candidates], length: int, fps: float, threshold: float
) -> Sightings:
    """Runs `detect` on one window after another. Only the people found are kept, never the frames."""
    trails: dict[int, _Trail] = {}
    parts: list[Sightings] = []
    newcomers, skipped = itertools.count(), _overlap(length) // 2
    for start, window in windows(frames, length):
        found = detect(window + window[-1:] * (length - len(window)))
        visible = (found.visibility > _VISIBLE) & (np.arange(length) < len(window))[:, None]
        own = people_in(found, visible, threshold, start)
        trails = {p: trail for p, trail in trails.items() if start - trail.frames[-1] <= _PATIENCE_SECONDS * fps}
        people = [next(newcomers) if p is None else p for p in _owners(list(own.values()), trails, fps)]
        trails |= dict(zip(people, own.values(), strict=True))

        # Each frame of an overlap goes to the window whose middle is nearer.
        first = start + skipped if start else 0
        if parts:
            parts[-1] = _rows(parts[-1], parts[-1].frame < first)
        frame, column = np.nonzero(visible[:, list(own)])
        rows = Candidates(*(field[frame, np.array(list(own), int)[column]] for field in found))
        parts.append(_rows(Sightings(start + frame, np.array(people, int)[column], rows), start + frame >= first))
    everything = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    return everything._replace(person=np.unique(everything.person, return_inverse=True)[1])


def people_in(found: Candidates, visible: Bool[np.ndarray, "T Q"], threshold: float, start: int) -> dict[int, _Trail]:
    """The confident queries, without those whose keypoints repeat a more confident one's."""
    kept: dict[int, _Trail] = {}
    for query in np.argsort(-found.confidence[0], kind="stable").tolist():
        frames = np.flatnonzero(visible[:, query])
        if found.confidence[0, query] >= threshold and len(frames):
            boxes = found.boxes[frames, query]
            height = max(float(np.mean(np.max(boxes[:, 2:] - boxes[:, :2], axis=-1))), 1)
            trail = _Trail(start + frames, found.keypoints[frames, query, :BODY_JOINTS], height)
            if not any(_repeats(trail, other) for other in kept.values()):
                kept[query] = trail
    return kept


def _repeats(trail: _Trail, other: _Trail) -> bool:
    _, ours, theirs = np.intersect1d(trail.frames, other.frames, return_indices=True)
    return bool(len(ours)) and _apart(trail, other, trail.keypoints[ours], other.keypoints[theirs]) < _DUPLICATE


def _owners(fresh: list[_Trail], trails: dict[int, _Trail], fps: float) -> list[int | None]:
    cost = [old.distance(new, fps) for new in fresh for old in trails.values()]
    return owners(np.reshape(cost, (len(fresh), len(trails))), list(trails), 1)


def _overlap(length: int) -> int:
    return max(length // 3, 2)


def _rows(sightings: Sightings, rows: np.ndarray) -> Sightings:
    return jax.tree.map(lambda array: array[rows], sightings)
