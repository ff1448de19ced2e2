"""Joins the tracks of one video that are the same person, by their clothes and by where they were lost and found."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hpejax.tracking.people import center_and_radius

_MIN_SECONDS = 0.2  # Somebody who is seen for less is the finder's mistake, or of no use.
# Between colours, in RGB from 0 to 1.
_MAX_PART_DISTANCE = 0.11  # For somebody who comes back at any time and place.
_MAX_MEAN_DISTANCE = 0.2  # For somebody who is found again soon, where they could have got to.
_MIN_PART_CONFIDENCE = 0.15
_SOON = 3  # Seconds.
_REACH = 1.5  # Body radii, of about 0.4 m.
_REACH_PER_SECOND = 4
_END_SECONDS = 0.5


class _Track(NamedTuple):
    """Its first and its last time, centre and radius; and its colours over all of it, and at each end."""

    time: Float[np.ndarray, " 2"]
    center: Float[np.ndarray, "2 2"]
    radius: Float[np.ndarray, " 2"]
    colors: Float[np.ndarray, "3 parts 4"]


def identify(sightings: Mapping[str, np.ndarray], fps: float) -> Int[np.ndarray, " M"]:
    """Each sighting's person, counted from the most prominent; or -1 if it is not kept."""
    numbers = sightings["track"]
    center, radius = center_and_radius(sightings["keypoints"])
    time = sightings["frame"] / fps
    order = np.argsort(numbers, kind="stable")
    runs = sorted(np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1), key=lambda rows: rows[0])

    people: list[list[np.ndarray]] = []
    latest: list[_Track] = []
    for rows in runs:
        ends = rows[[0, -1]]
        is_near_end = np.abs(time[rows] - time[ends, None]) <= _END_SECONDS
        colors = [_mean_colors(sightings["colors"][part]) for part in (rows, *(rows[near] for near in is_near_end))]
        track = _Track(time[ends], center[ends], radius[ends], np.stack(colors))
        costs = [_cost(earlier, track) for earlier in latest]
        if min(costs, default=1) < 1:
            nearest = np.argmin(costs)
            people[nearest].append(rows[time[rows] > latest[nearest].time[1]])
            latest[nearest] = track
        else:
            people.append([rows])
            latest.append(track)

    prominence = radius * sightings["keypoints"][..., 2].mean(axis=-1)
    everybody = sorted(map(np.concatenate, people), key=lambda rows: -prominence[rows].sum())
    least = min(_MIN_SECONDS * fps, max(map(len, everybody)))
    person = np.full(len(numbers), -1)
    for number, rows in enumerate(rows for rows in everybody if len(rows) >= least):
        person[rows] = number
    return person


def _mean_colors(colors: Float[np.ndarray, "N parts 4"]) -> Float[np.ndarray, "parts 4"]:
    weights = np.broadcast_to(colors[..., 3:], colors.shape)
    return np.average(colors, axis=0, weights=weights)


def _color_distances(first: Float[np.ndarray, "parts 4"], second: Float[np.ndarray, "parts 4"]) -> tuple[float, float]:
    """The mean over the parts, and the largest of those that were seen in both."""
    distances = np.sqrt(np.mean((first[:, :3] - second[:, :3]) ** 2, axis=-1))
    weights = np.minimum(first[:, 3], second[:, 3])
    return float(np.average(distances, weights=weights)), float(np.max(distances * (weights > _MIN_PART_CONFIDENCE)))


def _cost(earlier: _Track, later: _Track) -> float:
    """Under 1 if they may be one person."""
    gap = later.time[0] - earlier.time[1]
    # The finder may box one person twice for a moment, with and without a part that is half hidden.
    if gap < -_END_SECONDS or later.time[1] <= earlier.time[1] or (gap <= 0 and later.time[0] <= earlier.time[0]):
        return np.inf
    mean, largest = _color_distances(earlier.colors[0], later.colors[0])
    distance = np.linalg.norm(later.center[0] - earlier.center[1]) / max(later.radius[0], earlier.radius[1])
    reached = float(distance) / (_REACH + _REACH_PER_SECOND * max(gap, 0))
    if gap > _SOON or reached > 1:
        return largest / _MAX_PART_DISTANCE if gap > _END_SECONDS else np.inf
    return min(mean, _color_distances(earlier.colors[2], later.colors[1])[0]) / _MAX_MEAN_DISTANCE + reached / 4
