"""Finds the person whom all cameras see, and each camera's time offset."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hpejax.errors import UserError, require
from hpejax.multiview import epipolar
from hpejax.tracking.people import Person, in_view

_log = logging.getLogger(__name__)

_CURE_MISMATCH = "Check the take, `skeleton=` and `fps=`. Leave it out, or give `sync=False` to use it as it is."


class View(NamedTuple):
    """One camera's candidates, at the take's frame rate. `start` is the number of their first frame."""

    name: str
    people: list[Person]
    start: int


class Match(NamedTuple):
    """The person in one camera. Their row t + lag shows what the first camera's row t does."""

    person: Person
    lag: float


def associate(views: Sequence[View], *, sync: bool = True) -> list[Match]:
    """The person whom all the cameras see, in each of them. Without `sync`, equal frame numbers are simultaneous."""
    if sync:
        for view in views:
            seen = np.count_nonzero(in_view(view.people[0].keypoints))
            require(
                seen >= epipolar.MIN_FRAMES,
                f"{view.name}: the person is in only {seen} frames, and {epipolar.MIN_FRAMES} are needed to "
                "synchronise it. Leave it out, or give `sync=False` if the cameras are synchronised already.",
            )
    first, *others = views

    def match(anchor: Person, view: View) -> Match | None:
        return _search(anchor, view) if sync else _at_given_lag(anchor, first, view)

    def support(matches: Sequence[Match | None]) -> float:
        """The number of cameras counts first, then the person's prominence in them."""
        pairs = zip(matches, views, strict=True)
        return sum(len(views) + found.person.prominence / view.people[0].prominence for found, view in pairs if found)

    anchors = first.people if sync else first.people[:1]
    best = max(([Match(anchor, 0.0), *(match(anchor, view) for view in others)] for anchor in anchors), key=support)
    strangers = [view.name for found, view in zip(best, views, strict=True) if not found]
    if len(strangers) == len(others) > 1 and match(others[0].people[0], others[1]):
        raise UserError(f"{first.name}: it does not see the same person as the other cameras. {_CURE_MISMATCH}")
    require(not strangers, f"{', '.join(strangers)}: it does not see the same person as {first.name}. {_CURE_MISMATCH}")
    return list(filter(None, best))


def synchronized(matches: Sequence[Match]) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, "N V J 3"]]:
    """The first camera's rows that every camera recorded, and the person's keypoints at those instants."""
    first = max(np.ceil(-lag) for _, lag in matches)
    last = min(len(person.keypoints) - 1 - lag for person, lag in matches)
    rows = np.arange(first, last + 1e-6)
    return rows.astype(int), np.stack([resample(person.keypoints, rows + lag) for person, lag in matches], axis=1)


def resample(track: Float[np.ndarray, "T J 3"], rows: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N J 3"]:
    """The track at fractional rows. A joint is missing wherever a row that it would be made from lacks it."""
    rows = np.clip(np.round(rows, 4), 0, len(track) - 1)
    before = track[np.floor(rows).astype(int)]
    after = track[np.ceil(rows).astype(int)]
    blended = before + (after - before) * (rows % 1).astype(np.float32)[:, None, None]
    return np.where((before[..., 2:] > 0) & (after[..., 2:] > 0), blended, 0)


def _search(anchor: Person, view: View) -> Match | None:
    fits = [(person, epipolar.estimate_time_offset(anchor.keypoints, person.keypoints)) for person in view.people]
    found = [(fit.error * fit.contrast, Match(person, fit.lag)) for person, fit in fits if fit and fit.same_person]
    return min(found, key=lambda option: option[0])[1] if found else None


def _at_given_lag(anchor: Person, first: View, view: View) -> Match:
    """The user vouches for the camera, so somebody is always taken."""
    lag = first.start - view.start
    found = []
    for person in view.people:
        tracks = anchor.keypoints[max(-lag, 0) :], person.keypoints[max(lag, 0) :]
        fit = epipolar.estimate_time_offset(*tracks, search=False)
        if fit is None:  # Too short to judge.
            return Match(person, lag)
        if fit.same_person:
            found.append((fit.error * fit.contrast, person))
    if not found:
        _log.warning("%s may not see the same person at the same time as %s.", view.name, first.name)
        return Match(view.people[0], lag)
    return Match(min(found, key=lambda option: option[0])[1], lag)
