"""Builds a scene camera by camera. Each is synchronised, placed and judged against all the people found so far."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

import numpy as np

from hpejax.multiview import synchronization
from hpejax.multiview.association import associate, by_person
from hpejax.multiview.epipolar import MIN_FRAMES
from hpejax.multiview.lag_search import PERIOD, candidate_lags
from hpejax.multiview.placement import Fit, Trial, readjusted
from hpejax.multiview.views import EXCHANGED, MIRRORED, View, rig_of, with_rig

_log = logging.getLogger(__name__)

TOO_STILL = "the people move too little to synchronise it, so its time offset is a guess."

_CANDIDATE_SHARE = 0.6  # A lag is tried if it has this share of the best one's evidence.
# Margins, in the unit of `Fit.score`, by which the ordinary explanation may fit worse and still be taken.
_MARGIN_OF_NO_LAG = 0.03
_MARGIN_OF_NO_LAG_IN_A_SECOND = 0.12
_MARGINS_OF_NO_FLIP = 1.5  # Times that.
_MARGIN_OF_STANDING_STILL = 0.5
# Evidence is `Fit.score` plus the contrast with wrong lags. Real pairs of cameras on one take mostly have 1.4 to 3. The
# best that a search finds between different takes has up to 1.1.
_MIN_EVIDENCE = 1.2
_MIN_CHECKED_EVIDENCE = 0.8  # Against several cameras, a calibration or a stated clock, chance finds less.
_EVIDENCE_OF_SHAPES = 0.5  # What a lifter adds for one person.
_DOUBTFUL_MARGIN = 0.25
_MIN_CONTRAST = 0.08
_CLOSE_MERIT = 0.15
_CYCLE_INSTANTS = 600
_CYCLES_TRIED = 4
_OTHER_CYCLE_SECONDS = 0.3
_FOLLOWING_ROUNDS = 6


def register(views: Sequence[View], *, sync: bool = True) -> tuple[list[View], float]:
    """The largest group of cameras that agree, in one world and on one clock. It may be a single camera.

    The cameras are taken in the order of how much they see, so the order in which they are given does not matter.

    Returns:
        The group, and the mean `Fit.affinity` at which they were added, less a margin for each repair.
    """
    usable = [view for view in views if (view.track >= 0).any(axis=1).sum() >= (MIN_FRAMES if sync else 1)]
    remaining = sorted(usable, key=lambda view: -view.period * view.keypoints[..., 2].sum(axis=2).max(axis=1).sum())
    flips = {view.number: view.flip for view in views}
    best: list[View] = []
    score = 0.0
    while len(remaining) > max(len(best), 1):
        group, quality = _grow(remaining[0], remaining[1:], sync)
        if len(remaining) > 2 and any(view.sways or view.flip != flips[view.number] for view in group):
            # If the first is the faulty one, it is the others that seem so.
            again = _grow(remaining[1], [*remaining[2:], remaining[0]], sync)
            group, quality = max((group, quality), again, key=lambda found: (len(found[0]), found[1]))
        if len(group) > len(best):
            best, score = group, quality
        remaining = [view for view in remaining if view.number not in {member.number for member in group}]
    return best, score


def _grow(seed: View, others: Sequence[View], sync: bool) -> tuple[list[View], float]:
    group = [seed]
    affinities = []
    scene = _scene(group)
    queue = [(view, 0) for view in others]
    for view, tried_with in queue:  # One that fails is tried again, if the scene has grown since.
        if tried_with == len(group):
            continue
        fit = _join(scene, view, sync)
        if fit is None:
            queue.append((view, len(group)))
            continue
        group = [*with_rig(group, rig_of(fit.views[:-1])), fit.views[-1]]
        is_flipped = fit.views[-1].flip != view.flip
        affinities.append(fit.affinity - _MARGIN_OF_STANDING_STILL * (fit.views[-1].sways + is_flipped))
        scene = readjusted(_scene(group))
        group = with_rig(group, rig_of(scene))
    if sync and len(group) > 2:  # The first to be added were timed against few.
        own_time = {view.number: view.time for view in others}
        for index, view in enumerate(group[1:-1], 1):
            if not np.array_equal(view.time, own_time[view.number]):
                group[index] = synchronization.nudged(scene[:index] + scene[index + 1 :], view)
    return group, sum(affinities) / max(len(affinities), 1)


def _scene(views: Sequence[View]) -> list[View]:
    return by_person(views, associate(views, min(PERIOD, max(view.seconds_in_view for view in views) / 10)))


def _join(scene: Sequence[View], view: View, sync: bool) -> Fit | None:
    least = _MIN_EVIDENCE if len(scene) == 1 and sync and not view.is_placed else _MIN_CHECKED_EVIDENCE
    if not view.shapes.any():
        least -= _EVIDENCE_OF_SHAPES
    fit = _best_fit(scene, view, sync)
    contrast = synchronization.contrast(fit.views[:-1], fit.views[-1])
    if not view.is_placed:
        as_hand_held = Trial(fit.views[:-1], _hand_held(fit.views[-1])).measured()
        if fit.score + contrast < least or as_hand_held.score > fit.score + _MARGIN_OF_STANDING_STILL:
            swaying = _best_fit(scene, _hand_held(view), sync)
            if swaying.score > fit.score + _MARGIN_OF_STANDING_STILL:
                fit = swaying
                contrast = synchronization.contrast(fit.views[:-1], fit.views[-1])
    *others, joined = fit.views
    evidence = (fit.score if sync else fit.affinity) + contrast
    _log.debug("%s: affinity %.2f over %.1f s, contrast %.2f.", view.name, fit.affinity, fit.overlap, contrast)
    if evidence < least:
        return None
    doubt = joined.doubt
    if evidence < least + _DOUBTFUL_MARGIN:
        doubt = "it agrees only loosely with the rest. Check that it shows this take, and its `fps=` and `image_size=`."
    elif sync and contrast < _MIN_CONTRAST:
        doubt = TOO_STILL
    return fit._replace(views=[*others, dataclasses.replace(joined, doubt=doubt)])


def _hand_held(view: View) -> View:
    return dataclasses.replace(view, prior=view.prior._replace(sways=np.ones(1, bool)))


def _best_fit(scene: Sequence[View], view: View, sync: bool) -> Fit:
    variants = [view]
    if view.skeleton.mirror_pairs:
        variants += [view.flipped(EXCHANGED)] if view.is_placed else [view.flipped(MIRRORED), view.flipped(EXCHANGED)]
    search = (lambda scene, view: synchronization.scan(scene, view, 2)) if view.is_placed else candidate_lags
    lags = [search(scene, variant) if sync else [] for variant in variants]
    enough = (
        -np.inf if view.is_placed else _CANDIDATE_SHARE * max((lag.score for found in lags for lag in found), default=0)
    )

    def no_lag_margin(fit: Fit) -> float:
        return _MARGIN_OF_NO_LAG + _MARGIN_OF_NO_LAG_IN_A_SECOND / np.sqrt(max(fit.overlap, 0.1))

    def merit(fit: Fit) -> float:
        has_no_lag = np.array_equal(fit.views[-1].time, view.time)
        is_flipped = fit.views[-1].flip != view.flip
        return fit.score + no_lag_margin(fit) * (has_no_lag - _MARGINS_OF_NO_FLIP * is_flipped)

    def polished(fit: Fit) -> Fit:
        *others, tried = fit.views
        return Trial(others, synchronization.nudged(others, tried)).refined()

    def at_no_lag(variant: View) -> Fit:
        *others, placed = Trial(scene, variant).placed().views
        return Trial(others, placed).refined()

    if not sync:
        return max(map(at_no_lag, variants), key=merit)
    unshifted = at_no_lag(view)
    fits = [unshifted]
    for variant, found in zip(variants, lags, strict=True):
        for seconds in (view.period * round(lag.seconds / view.period) for lag in found if lag.score >= enough):
            is_tried = variant is view and abs(seconds) < PERIOD / 2
            fits.append(polished(unshifted if is_tried else Trial(scene, variant.delayed(seconds)).placed()))
    best = max(fits, key=merit)
    *others, tried = best.views
    if len(fits) > 2 and not view.is_placed:
        # A motion that repeats gives the right place at a wrong lag. From that place, every lag can be judged.
        for lag in synchronization.scan(others, tried, _CYCLES_TRIED):
            if abs(lag.seconds) > PERIOD:
                fits.append(polished(best._replace(views=[*others, tried.delayed(lag.seconds)])))
    if best is not unshifted:
        fits += [polished(best), Trial(others, dataclasses.replace(tried, time=view.time)).refined()]
    best = max(fits, key=merit)
    best = _among_cycles(best, fits, merit, no_lag_margin(best))
    for _ in range(_FOLLOWING_ROUNDS):
        *others, tried = best.views
        if (better := synchronization.followed(others, tried)) is None:
            break
        best = Trial(others, better).refined()
    return best


def _among_cycles(best: Fit, fits: Sequence[Fit], merit: Callable[[Fit], float], margin: float) -> Fit:
    """Cycles of one motion fit nearly alike. So they are compared again, under the same cameras and on more frames."""
    *others, tried = best.views
    times: list[np.ndarray] = []
    for fit in sorted(fits, key=merit, reverse=True):
        rival = fit.views[-1]
        is_new = all(abs(rival.time[0] - time[0]) > _OTHER_CYCLE_SECONDS for time in times)
        if is_new and rival.flip == tried.flip and merit(fit) > merit(best) - _CLOSE_MERIT:
            times.append(rival.time)
    if len(times) < 2:
        return best
    trials = (Trial(others, dataclasses.replace(tried, time=time), _CYCLE_INSTANTS) for time in times)
    best, second, *_ = sorted((trial.measured() for trial in trials), key=merit, reverse=True)
    doubt = (
        "the motion repeats, so its time offset may be whole cycles off."
        if merit(second) > merit(best) - margin
        else ""
    )
    return Trial(others, dataclasses.replace(best.views[-1], doubt=doubt)).refined()
