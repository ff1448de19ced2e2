"""Sorts one camera's detections into people."""

import collections
import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from hpejax.structures import Detections, Poses
from hpejax.tracking.tracker import Track, Tracker

# Distances are in body radii, the RMS distance of a person's keypoints from their centre: about 0.4 m.
_MAX_STEP = 1.2
_MAX_GAP = 12  # Frames.
_MAX_ABSENCE = 120  # Frames after which a person's last place says nothing.
_MAX_SIZE_RATIO = 1.6
_MAX_PEOPLE = 8
_WEIGHT_IN_ONE_CAMERA = 0.05  # Whoever is large in just one of several cameras is a bystander.
_COST_PER_MISSED_FRAME = 0.02  # Among equals, the track that was seen last goes on.


class Person(NamedTuple):
    keypoints: Float[np.ndarray, "T J 3"]  # For each of the camera's frames; 0 where the person is absent.
    prominence: float  # Grows with time in view, size and confidence.


def in_view(keypoints: Float[np.ndarray, "*batch J 3"]) -> Bool[np.ndarray, "*batch"]:
    return np.asarray(keypoints[..., 2].any(axis=-1))


def center_and_radius(keypoints: Float[np.ndarray, "*batch J 3"]) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the joints present, and their RMS distance from it. Both are 0 for an empty view."""
    present = keypoints[..., 2:] > 0
    count = np.maximum(present.sum(axis=-2, dtype=np.float32), 1)
    center = np.sum(keypoints[..., :2] * present, axis=-2) / count
    squared = np.sum((keypoints[..., :2] - center[..., None, :]) ** 2 * present, axis=(-2, -1))
    return center, np.sqrt(squared / count[..., 0])


def by_prominence(poses: Poses) -> list[Int[np.ndarray, " T"]]:
    """Each person's rows in order of frame. Whoever is largest and surest for longest comes first."""
    is_alone = in_view(poses.keypoints).sum(axis=1) < min(2, poses.views)
    weight = _prominence(poses.keypoints).sum(axis=1) * np.where(is_alone, _WEIGHT_IN_ONE_CAMERA, 1)
    return sorted(poses.groups("person"), key=lambda rows: -weight[rows].sum())


def _prominence(keypoints: Float[np.ndarray, "*batch J 3"]) -> Float[np.ndarray, "*batch"]:
    return center_and_radius(keypoints)[1] * keypoints[..., 2].mean(axis=-1)


def find_tracklets(detections: Detections) -> list[tuple[Int[np.ndarray, " K"], Float[np.ndarray, "K J 3"]]]:
    """Runs of detections that follow from one another, the most prominent first, each with its frames' indices."""
    scene = _Scene.of(detections)
    weight = _prominence(scene.keypoints)
    runs = sorted(scene.tracklets(), key=lambda rows: -weight[rows].sum())
    return [(scene.time[rows], scene.keypoints[rows]) for rows in runs]


def find_people(detections: Detections) -> list[Person]:
    """The people in a camera's view, the most prominent first."""
    scene = _Scene.of(detections)
    weight = _prominence(scene.keypoints)
    if detections.layout == "video":
        groups = scene.join(sorted(scene.tracklets(), key=lambda rows: -weight[rows].sum()), len(detections.frames))
    else:
        groups = [np.argsort(weight)]  # Written in this order, each image's largest person comes last and stays.
    people = []
    for rows in groups:
        keypoints = np.zeros((len(detections.frames), *scene.keypoints.shape[1:]), np.float32)
        keypoints[scene.time[rows]] = scene.keypoints[rows]
        people.append(Person(keypoints, float(weight[rows].sum())))
    return sorted(people, key=lambda person: -person.prominence)


@dataclasses.dataclass(frozen=True)
class _Scene:
    keypoints: Float[np.ndarray, "M J 3"]
    time: Int[np.ndarray, " M"]
    radius: Float[np.ndarray, " M"]

    @classmethod
    def of(cls, detections: Detections) -> Self:
        radius = center_and_radius(detections.keypoints)[1]
        keep = radius > 0
        return cls(detections.keypoints[keep], np.searchsorted(detections.frames, detections.frame[keep]), radius[keep])

    def distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The mean distance between the joints that two detections share; huge if they share none."""
        one = self.keypoints[first]
        other = self.keypoints[second]
        weights = one[..., 2] * other[..., 2]
        total = np.sum(weights * np.linalg.norm(one[..., :2] - other[..., :2], axis=-1), axis=-1)
        scale = weights.sum(axis=-1) * np.maximum(self.radius[first], self.radius[second])
        return np.divide(total, scale, out=np.full(scale.shape, 1e6), where=scale > 0)

    def tracklets(self) -> list[Int[np.ndarray, " K"]]:
        """Runs of detections that plainly follow from one another."""
        indices = np.arange(len(self.time))
        steps = self.distance(indices - 1, indices)
        tracker: Tracker[int] = Tracker(_MAX_GAP, _MAX_STEP)
        runs = collections.defaultdict(list)

        def cost(rows: np.ndarray, live: list[Track[int]]) -> np.ndarray:
            last, seen = np.transpose(live)
            return self.distance(rows[:, None], last) + _COST_PER_MISSED_FRAME * (self.time[rows[0]] - seen - 1)

        for rows in np.split(indices, np.flatnonzero(np.diff(self.time)) + 1) if len(indices) else []:
            frame = int(self.time[rows[0]])
            live = tracker.live(frame)
            identities = list(live)
            if len(rows) == len(live) == 1 and live[identities[0]].state == rows[0] - 1 and steps[rows[0]] < _MAX_STEP:
                tracker.extend(identities[0], rows[0], frame)  # The usual frame, with one person, needs no matching.
            else:
                identities = tracker.update(frame, list(rows), functools.partial(cost, rows))
            for identity, row in zip(identities, rows, strict=True):
                runs[identity].append(row)
        return [np.array(run) for run in runs.values()]

    def join(self, tracklets: list[Int[np.ndarray, " K"]], frames: int) -> list[Int[np.ndarray, " K"]]:
        """Gives each tracklet, in order, to the nearest person of its size who is not seen at the same time."""
        people: list[np.ndarray] = []  # Each one's detection in each frame, or -1.
        sizes: list[float] = []
        for rows in tracklets:
            size = float(np.median(self.radius[rows]))
            costs = {}
            for index, person in enumerate(people):
                # A detector now and then reports one person twice.
                if np.count_nonzero(person[self.time[rows]] >= 0) <= min(2, len(rows) // 10):
                    distance = self._distance_to(person, rows)
                    if distance < _MAX_STEP or abs(np.log(size / sizes[index])) < np.log(_MAX_SIZE_RATIO):
                        costs[index] = distance
            if not costs and len(people) < _MAX_PEOPLE:
                costs[len(people)] = 0.0
                people.append(np.full(frames, -1))
                sizes.append(size)
            if costs:
                person = people[min(costs, key=costs.__getitem__)]
                person[self.time[rows]] = np.where(person[self.time[rows]] < 0, rows, person[self.time[rows]])
        return [person[person >= 0] for person in people]

    def _distance_to(self, person: Int[np.ndarray, " T"], rows: Int[np.ndarray, " K"]) -> float:
        """How far a tracklet's ends are from where the person is last seen before it, or first seen after it."""
        start, end = self.time[rows[[0, -1]]]
        before = person[max(start - _MAX_ABSENCE, 0) : start + 1]
        after = person[end : end + _MAX_ABSENCE]
        pairs = [(row, rows[0]) for row in before[before >= 0][-1:]] + [
            (row, rows[-1]) for row in after[after >= 0][:1]
        ]
        return float(self.distance(*np.transpose(pairs)).min()) if pairs else 1e6
