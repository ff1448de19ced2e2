"""Tries one camera in a scene at one lag: where it would stand, whom it would see, and how well that fits."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from hpejax.multiview import bundle
from hpejax.multiview.bearings import Bearings, affinity, locate, resect
from hpejax.multiview.lag_search import PERIOD
from hpejax.multiview.lenses import CameraPrior
from hpejax.multiview.synchronization import WORST_SCORE, discounted
from hpejax.multiview.views import Sample, View, evenly, instants, rig_of, shows_anybody, with_rig

_INSTANTS = 60
_POSES = 80
_SEEDS = 6  # Pairs of a person and a track that are tried as the first correspondence.
_SEED_ERROR = 0.3**2  # Square metres. Lifted shapes that differ more are of two people.
_SHAPE_STD = 0.1
_INDEPENDENT_POSES_PER_SECOND = 4
_SETTLED_CAMERAS = 4  # So many fix each other well, and are held still while another is tried.


class Fit(NamedTuple):
    """A camera in a scene, and how well it fits.

    Attributes:
        views: the scene's, and last the camera that was tried.
        affinity: its detections' mean with the people they are matched to. One left unmatched counts as a stranger.
        overlap: the seconds in which it and the scene both show somebody.
    """

    views: list[View]
    affinity: float
    overlap: float

    @property
    def score(self) -> float:
        return float(discounted(np.array(self.affinity), np.array(self.overlap)))


class Trial:
    """A scene that has a slot for each person, and another camera, at a sample of the instants that they share."""

    def __init__(self, scene: Sequence[View], view: View, count: int = _INSTANTS) -> None:
        self.views = [*scene, view]
        period = min(PERIOD, view.seconds_in_view / count)
        times = instants(scene, view.period * max(round(period / view.period), 1))
        step = times[1] - times[0] if len(times) > 1 else view.period
        is_shown = shows_anybody(scene, times)
        is_shared = is_shown & shows_anybody([view], times)
        self.overlap = float(step * is_shared.sum())
        # The other instants hold the scene's own cameras in place.
        others = evenly(times[is_shown & ~is_shared], _INSTANTS // 3 if len(scene) > 1 else 0)
        times = np.r_[evenly(times[is_shared], count), others]
        self.people = Sample.of(scene, times)
        self.detections = Sample.of([view], times)

    def _bearings(self, views: Sequence[View]) -> tuple[Bearings, Bearings]:
        return self.people.bearings(views[:-1]), self.detections.bearings(views[-1:]).at(*np.s_[:, :, 0])

    def _affinities(self, views: Sequence[View], people: Bearings, detections: Bearings) -> Float[np.ndarray, "N P K"]:
        instant, slot, partner = np.nonzero(people.seen)
        total, count = np.zeros((2, *people.seen.shape[:2], detections.seen.shape[1]))
        for index, other in enumerate(views[:-1]):
            own = instant[partner == index], slot[partner == index]
            baseline = views[-1].camera.position[0] - other.camera.position[0]
            person = people.at(own[0][:, None], own[1][:, None], index)
            scores = affinity(baseline, person, detections.at(own[0]), sways=other.sways or views[-1].sways)
            total[own] += np.nan_to_num(scores)
            count[own] += np.isfinite(scores)
        return np.where(count > 0, total / np.maximum(count, 1), -np.inf)

    def _match(self, views: Sequence[View]) -> tuple[Float[np.ndarray, "N P K"], float]:
        """The affinities of those who are each other's best, elsewhere -inf; and their mean as `Fit` has it."""
        people, detections = self._bearings(views)
        scores = self._affinities(views, people, detections)
        is_best = (scores == scores.max(axis=1, keepdims=True)) & (scores == scores.max(axis=2, keepdims=True))
        scores = np.where(is_best, scores, -np.inf)
        pairs = np.minimum(people.seen.any(axis=2).sum(axis=1), detections.seen.sum(axis=1)).sum()
        return scores, WORST_SCORE + np.maximum(scores - WORST_SCORE, 0).sum() / max(pairs, 1)

    def measured(self) -> Fit:
        """With the cameras as they are."""
        return Fit(self.views, self._match(self.views)[1] if self.overlap else WORST_SCORE, self.overlap)

    def placed(self) -> Fit:
        """Finds the camera's place from nothing, by the person and track whose shapes agree best."""
        if self.views[-1].is_placed or not self.overlap:
            return self.measured()
        people, detections = self._bearings(self.views)
        shape = people.mean_shape()
        place = locate(rig_of(self.views[:-1]), people)
        both = people.seen.any(axis=2, keepdims=True) & detections.seen[:, None]
        identity = (
            self.people.track.max(axis=2)[:, :, None] * (self.detections.track.max() + 1) + self.detections.track.mT
        )
        *scene, view = self.views
        seeds = []
        for pair in np.unique(identity[both]):
            members = both & (identity == pair)
            instant, person, slot = np.nonzero(members)
            camera, errors = resect(
                view.camera, detections.at(instant, slot), shape[instant, person], place.at(instant, person)
            )
            seeds.append((np.sum(_SEED_ERROR - errors), [*scene, dataclasses.replace(view, camera=camera)], members))
        if not seeds:
            return Fit(self.views, WORST_SCORE, 0.0)

        def rough_score(views: Sequence[View]) -> float:
            scores = self._affinities(views, people, self.detections.bearings(views[-1:]).at(*np.s_[:, :, 0]))
            return float(np.exp(scores.max(axis=1)).sum())

        starts = [seed[1:] for seed in sorted(seeds, key=lambda seed: -seed[0])[:_SEEDS]]
        views, members = max(starts, key=lambda start: rough_score(start[0])) if len(starts) > 1 else starts[0]
        views = self._adjusted(views, members, steps=4)
        return self._refined(views, least=2 * WORST_SCORE, steps=4)

    def refined(self) -> Fit:
        """Improves the place that the camera has."""
        return self._refined(self.views, least=WORST_SCORE / 2, steps=5) if self.overlap else self.measured()

    def _refined(self, views: Sequence[View], least: float, steps: int) -> Fit:
        views = self._adjusted(views, self._match(views)[0] > least, steps)
        return Fit(views, self._match(views)[1], self.overlap)

    def _adjusted(self, views: Sequence[View], matches: Bool[np.ndarray, "N P K"], steps: int) -> list[View]:
        if views[-1].is_placed or not matches.any():
            return list(views)
        own = np.arange(len(matches))[:, None], matches.argmax(axis=2)
        is_matched = np.asarray(matches.any(axis=2, keepdims=True))
        sample = Sample(
            np.concatenate(
                [self.people.keypoints, self.detections.keypoints[own] * is_matched[..., None, None]], axis=2
            ),
            np.concatenate([self.people.shapes, self.detections.shapes[own]], axis=2),
            np.concatenate(
                [self.people.track, np.where(is_matched, self.people.track.max(axis=2, keepdims=True), -1)], axis=2
            ),
        )
        is_settled = len(views) > _SETTLED_CAMERAS
        priors = [view.prior.fixed() if is_settled else view.prior for view in views[:-1]]
        return _adjust(views, CameraPrior.concatenate([*priors, views[-1].prior]), sample, self.overlap, _POSES, steps)


def readjusted(scene: Sequence[View]) -> list[View]:
    """All the cameras of a scene that has a slot for each person, adjusted to its whole length."""
    prior = CameraPrior.concatenate([view.prior for view in scene])
    if not prior.std.any():
        return list(scene)
    times = instants(scene, scene[0].period)
    times = times[np.sum([shows_anybody([view], times) for view in scene], axis=0) > 1]
    return _adjust(
        scene, prior, Sample.of(scene, evenly(times, 2 * _INSTANTS)), len(times) * scene[0].period, 2 * _POSES, 6
    )


def _adjust(
    views: Sequence[View], prior: CameraPrior, sample: Sample, seconds: float, poses: int, steps: int
) -> list[View]:
    rows = tuple(evenly(np.argwhere(sample.bearings(views).seen.sum(axis=2) > 1), poses).T)
    if not len(rows[0]):
        return list(views)
    skeleton = views[0].skeleton
    bones = np.array(skeleton.bones(), int).reshape(-1, 2)
    person = sample.track.max(axis=2)[rows]
    seen = bundle.Observations(
        sample.keypoints[rows], sample.shapes[rows], person, np.full(len(skeleton), _SHAPE_STD), bones
    )
    weight = min(1.0, _INDEPENDENT_POSES_PER_SECOND * max(seconds, 1.0) / len(person))
    return with_rig(views, bundle.adjust(rig_of(views), prior, seen, weight=weight, steps=steps).rig)
