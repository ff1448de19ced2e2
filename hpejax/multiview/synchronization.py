"""A calibrated camera's clock: the times at which its rays meet those of a scene's cameras.

The simplest clock that fits is taken: the one it has, another constant lag, a drift, or one that loses frames.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage, optimize, signal

from hpejax.multiview.bearings import EPIPOLAR_LIMIT, epipolar_error
from hpejax.multiview.views import Sample, View, evenly, instants, rig_of, shows_anybody
from hpejax.tracking.paths import cheapest_path

# Scores are means of log(EPIPOLAR_LIMIT / error), so 0.1 is a tenth of the error.
WORST_SCORE = -0.4  # That of a stranger.
_CHANCE = 0.6  # What the best of many lags gains by chance in one second of overlap.
_MIN_GAIN = 0.006  # For another constant lag, as that costs an interpolation.
_MIN_GAIN_OF_DRIFT = 0.003
_MIN_GAIN_OF_JUMPS = 0.05
_CHANCE_OF_A_CHANGE = 0.12  # Added to those two, for one second of overlap.
_COST_PER_LOST_SECOND = 1.2  # In seconds times score.
_MAX_JUMP_COST = 0.2

_PARTNERS = 4  # The scene's cameras that one is compared with.
_SCAN_INSTANTS = 70
_FOLLOWED_INSTANTS = 400  # At least, and at least ten a second.
_NUDGE_SECONDS = 0.15
_FOLLOW_SECONDS = 0.8
_MIN_FOLLOWED_SECONDS = 4.0  # In less, a free clock would fit nearly anything, and a real one drifts little.
_SMOOTHING_SECONDS = 0.3
_BLOCK = 1_000_000  # Pairs of joints compared at once.


class Lag(NamedTuple):
    seconds: float  # To add to the camera's times.
    score: float


def peaks(lags: Float[np.ndarray, " L"], scores: Float[np.ndarray, " L"], count: int) -> list[Lag]:
    """The highest local maxima, the best first."""
    found = signal.argrelmax(np.pad(scores, 1, constant_values=-np.inf), order=3)[0] - 1
    return [Lag(float(lags[index]), float(scores[index])) for index in found[np.argsort(-scores[found])[:count]]]


def discounted(score: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """A mean score, less what chance could give in so many seconds."""
    return score - _CHANCE / np.sqrt(np.maximum(overlap, 1e-6))


def scan(scene: Sequence[View], view: View, count: int) -> list[Lag]:
    """The best constant lags among all. `scene` has a slot for each person."""
    times = instants(scene, view.period)
    times = times[shows_anybody(scene, times)]
    spacing = max(min(len(times), round(view.seconds_in_view / view.period)) // _SCAN_INSTANTS, 1)
    times = times[::spacing]
    gain, pairs = _agreement(scene, view, times, np.tile(np.arange(len(view.time)), (len(times), 1)))
    bins = np.round((times[:, None] - view.time) / view.period).astype(int).ravel()
    gain, overlap, pairs = (np.bincount(bins - bins.min(), x.ravel()) for x in (gain, pairs > 0, pairs))
    scores = discounted(WORST_SCORE + gain / np.maximum(pairs, 1), overlap * spacing * view.period)
    return peaks(view.period * (bins.min() + np.arange(len(scores))), scores, count)


def nudged(scene: Sequence[View], view: View) -> View:
    """At the best constant lag within a few frames."""
    table = _Table.of(scene, view, _NUDGE_SECONDS, _SCAN_INSTANTS)
    return view if table is None else view.delayed(-table.best_constant() * view.period)


def followed(scene: Sequence[View], view: View) -> View | None:
    """With a clock that drifts or jumps, if that fits clearly better than the one it has at any constant lag."""
    table = _Table.of(scene, view, _FOLLOW_SECONDS, max(_FOLLOWED_INSTANTS, round(10 * view.seconds_in_view)))
    if table is None or table.seconds < _MIN_FOLLOWED_SECONDS:
        return None
    shifts = np.arange(-table.reach, table.reach + 1)
    step = table.seconds / len(table.rows)
    jumps = np.minimum(_COST_PER_LOST_SECOND * view.period * np.abs(shifts[:, None] - shifts), _MAX_JUMP_COST)
    path = shifts[cheapest_path(-step * table.scores, jumps[None])].astype(float)
    share = (table.rows - table.rows[0]) / np.ptp(table.rows)
    start = np.polyfit(share, path, 1)
    simplex = {"initial_simplex": start + np.eye(3, 2), "xatol": 0.05}
    drift = optimize.minimize(
        lambda line: -table.score(np.polyval(line, share)), start, method="Nelder-Mead", options=simplex
    )
    line = np.polyval(drift.x, share)
    smooth = ndimage.gaussian_filter1d(path, _SMOOTHING_SECONDS / step, mode="nearest")
    constant = table.score(table.best_constant())
    chance = _CHANCE_OF_A_CHANGE / np.sqrt(table.seconds)
    gain_of_drift = table.score(line) - constant - _MIN_GAIN_OF_DRIFT - chance
    gain_of_jumps = table.score(smooth) - constant - _MIN_GAIN_OF_JUMPS - chance
    if max(gain_of_drift, gain_of_jumps) <= 0:
        return None
    # Frame row + shift shows the moment that was taken for that of frame row.
    frames = np.arange(len(view.time))
    if gain_of_drift >= gain_of_jumps:
        shift = np.polyval(np.polyfit(table.rows + line, line, 1), frames)
    else:
        shift = np.interp(frames, np.maximum.accumulate(table.rows + smooth), smooth)
    steps = np.maximum(np.diff(view.time - shift * view.period), view.period / 100)
    return view.delayed(view.time[0] - shift[0] * view.period + np.r_[0, np.cumsum(steps)] - view.time)


def contrast(scene: Sequence[View], view: View) -> float:
    """How much worse it fits at lags of up to a second or so. It is near 0 for strangers, and if nobody moves."""
    table = _Table.of(scene, view, _FOLLOW_SECONDS, _SCAN_INSTANTS)
    return 0.0 if table is None else table.score(0) - float(np.quantile(table.scores.mean(axis=0), 0.25))


class _Table(NamedTuple):
    """The score of the scene at the time of each of some frames, against the frames from `reach` before to after."""

    rows: Int[np.ndarray, " N"]
    scores: Float[np.ndarray, "N L"]
    reach: int
    seconds: float

    @classmethod
    def of(cls, scene: Sequence[View], view: View, seconds: float, count: int) -> "_Table | None":
        shared = np.flatnonzero(shows_anybody(scene, view.time) & (view.track >= 0).any(axis=1))
        if len(shared) < 3:
            return None
        rows = evenly(shared, count)
        reach = max(round(seconds / view.period), 2)
        shifted = rows[:, None] + np.arange(-reach, reach + 1)
        gain, pairs = _agreement(scene, view, view.time[rows], shifted.clip(0, len(view.time) - 1))
        scores = np.ma.masked_where(
            (pairs == 0) | (shifted < 0) | (shifted >= len(view.time)), gain / np.maximum(pairs, 1)
        )
        # A frame that shows nobody speaks neither for its lag nor against it.
        usual = np.ma.mean(scores, axis=0).filled(0)
        relative = np.ma.mean(scores - usual, axis=1, keepdims=True).filled(0)
        return cls(
            rows, np.where(np.ma.getmaskarray(scores), usual + relative, scores.data), reach, len(shared) * view.period
        )

    def score(self, shift: float | Float[np.ndarray, " N"]) -> float:
        """The mean at fractional shifts. Interpolating keypoints instead would smooth their noise, and so gain."""
        position = np.clip(shift + self.reach, 0, 2 * self.reach) * np.ones(len(self.rows))
        middle = np.round(position).astype(int).clip(1, 2 * self.reach - 1)
        before, here, after = (self.scores[np.arange(len(middle)), middle + step] for step in (-1, 0, 1))
        fraction = position - middle
        return float(np.mean(here + fraction * (after - before) / 2 + fraction**2 * (after - 2 * here + before) / 2))

    def best_constant(self) -> float:
        means = self.scores.mean(axis=0)
        best = int(means.argmax())
        if best in (0, len(means) - 1):
            return best - self.reach
        # Noise and the error from a wrong lag add in squares, so the squared errors lie on a parabola.
        before, here, after = np.exp(-2 * means[best - 1 : best + 2])
        fraction = (before - after) / (2 * (before - 2 * here + after) + 1e-12)
        gain = -np.log(max(1 - fraction * (before - after) / (4 * here), 1e-3)) / 2
        return best - self.reach + (fraction if gain > _MIN_GAIN else 0.0)


def _agreement(
    scene: Sequence[View], view: View, times: Float[np.ndarray, " N"], rows: Int[np.ndarray, "N L"]
) -> tuple[Float[np.ndarray, "N L"], Int[np.ndarray, "N L"]]:
    """The scene at each time against these frames: the sum of scores above the worst, and the number of pairs."""
    partners = sorted(scene, key=lambda other: -shows_anybody([other], times).sum())[:_PARTNERS]
    people = Sample.of(partners, times).bearings(partners)
    detections = view.bearings()
    detections = detections._replace(shape=detections.shape[..., :0])  # It is not compared, and slow to copy.
    baselines = view.camera.position - rig_of(partners).position
    shape = (rows.shape[1], people.weight.shape[1], view.track.shape[1])
    gain = np.zeros(rows.shape)
    step = max(_BLOCK // (math.prod(shape) * len(view.skeleton)), 1)
    for start in range(0, len(times), step):
        block = slice(start, start + step)
        total, count = np.zeros((2, len(rows[block]), *shape))
        candidates = detections.at(rows[block])
        for index, partner in enumerate(partners):
            instant, slot = np.nonzero(people.seen[block, :, index])
            person = people.at(start + instant[:, None, None], slot[:, None, None], index)
            errors = epipolar_error(baselines[index], person, candidates.at(instant), sways=view.sways or partner.sways)
            total[instant, :, slot] += np.nan_to_num(np.log(EPIPOLAR_LIMIT / errors) - WORST_SCORE)
            count[instant, :, slot] += np.isfinite(errors)
        gains = np.maximum(total / np.maximum(count, 1), 0)
        gain[block] = np.minimum(gains.max(axis=2).sum(axis=2), gains.max(axis=3).sum(axis=2))
    return gain, np.minimum(people.seen.any(axis=2).sum(axis=1)[:, None], detections.seen.sum(axis=1)[rows])
