"""Matches cameras that cannot be put in one world: those that travel, and any on a skeleton that no lifter knows.

It finds one individual whom all of them see, and each one's constant lag from the first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hpejax.errors import UserError, require
from hpejax.multiview import epipolar
from hpejax.tracking.people import Person, in_view
from hpejax.tracking.tracks import resample

_CURE_MISMATCH = "Check the take, `skeleton=` and `fps=`. Leave it out, or give `sync=False` to use it as it is."


class Candidates(NamedTuple):
    """One camera's candidates, at the take's frame rate. `start` is the number of their first frame."""

    name: str
    people: list[Person]
    start: int


class Match(NamedTuple):
    """The person in one camera. Their row t + lag shows what the first camera's row t does."""

    person: Person
    lag: float
    is_doubtful: bool = False


def match_pairs(
    views: Sequence[Candidates], *, sync: bool = True, must_travel: bool = False
) -> tuple[list[Match], tuple[str, ...]]:
    """The individual whom all the cameras see, in each of them; and warnings.

    Args:
        sync: otherwise equal frame numbers are simultaneous, and somebody is always taken.
        must_travel: cameras that stay in place have been ruled out, so only plain evidence of travelling ones counts,
            on each one's main person.
    """
    if sync:
        for view in views:
            seen = np.count_nonzero(in_view(view.people[0].keypoints))
            require(
                seen >= epipolar.MIN_FRAMES,
                f"{view.name}: the person is in only {seen} frames, and {epipolar.MIN_FRAMES} are needed to "
                "synchronise it. Leave it out, or give `sync=False` if the cameras are synchronised already.",
            )
    first, *others = views

    def match(anchor: Person, view: Candidates) -> Match | None:
        return _search(anchor, view, must_travel) if sync else _at_given_lag(anchor, first, view)

    def support(matches: Sequence[Match | None]) -> float:
        """The number of cameras counts first, then the person's prominence in them."""
        pairs = zip(matches, views, strict=True)
        return sum(len(views) + found.person.prominence / view.people[0].prominence for found, view in pairs if found)

    anchors = first.people if sync and not must_travel else first.people[:1]
    best = max(([Match(anchor, 0.0), *(match(anchor, view) for view in others)] for anchor in anchors), key=support)
    strangers = [view.name for found, view in zip(best, views, strict=True) if not found]
    if len(strangers) == len(others) > 1 and match(others[0].people[0], others[1]):
        raise UserError(f"{first.name}: it does not see the same person as the other cameras. {_CURE_MISMATCH}")
    require(not strangers, f"{', '.join(strangers)}: it does not see the same person as {first.name}. {_CURE_MISMATCH}")
    matches = list(filter(None, best))
    doubts = [view.name for found, view in zip(matches, views, strict=True) if found.is_doubtful]
    return matches, tuple(f"{name} may not see the same person at the same time as {first.name}." for name in doubts)


def synchronized(matches: Sequence[Match]) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, "N V J 3"]]:
    """The first camera's rows that every camera recorded, and the person's keypoints at those instants."""
    first = max(np.ceil(-lag) for _, lag, _ in matches)
    last = min(len(person.keypoints) - 1 - lag for person, lag, _ in matches)
    rows = np.arange(first, last + 1e-6)
    return rows.astype(int), np.stack([resample(person.keypoints, rows + lag) for person, lag, _ in matches], axis=1)


def _search(anchor: Person, view: Candidates, must_travel: bool) -> Match | None:
    people = view.people[:1] if must_travel else view.people
    fits = [(person, epipolar.estimate_time_offset(anchor.keypoints, person.keypoints)) for person in people]
    found = [
        (fit.error * fit.contrast, Match(person, fit.lag))
        for person, fit in fits
        if fit and (fit.travels if must_travel else fit.same_person)
    ]
    return min(found, key=lambda option: option[0])[1] if found else None


def _at_given_lag(anchor: Person, first: Candidates, view: Candidates) -> Match:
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
        return Match(view.people[0], lag, is_doubtful=True)
    return Match(min(found, key=lambda option: option[0])[1], lag)
