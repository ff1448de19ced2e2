"""The lags at which an uncalibrated camera's lifted poses move as a scene's people do.

Short stretches of the camera's tracks slide along the people. At the right lag one rotation lays each on somebody.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from hpejax.multiview.synchronization import Lag, peaks
from hpejax.multiview.views import Sample, View, evenly, instants

PERIOD = 0.1  # Seconds between the instants compared.

_PROBE_SECONDS = 2.5  # Long enough to be unique, and too short for a clock to drift.
_PROBES = 24
_MIN_SHARE = 0.6  # Of a probe's frames must show both people.
_LIFTER_VARIANCE = 0.04**2  # Square metres. Smaller differences prove no more.
_CANDIDATES = 4


def candidate_lags(scene: Sequence[View], view: View) -> list[Lag]:
    """The best first. `scene` has a slot for each person."""
    scene_times, view_times = instants(scene, PERIOD), instants([view], PERIOD)
    people, tracks = _shapes(scene, scene_times), _shapes([view], view_times)
    shortest = min(np.count_nonzero(shapes.any(axis=(1, 2, 3))) for shapes in (people, tracks))
    window = min(round(_PROBE_SECONDS / PERIOD), round(_MIN_SHARE * shortest))
    if window < 3:
        return []
    windows = sliding_window_view(tracks, window, axis=0)[:: max(window // 2, 1)]
    is_full = windows.any(axis=(2, 3)).mean(axis=-1) >= _MIN_SHARE
    starts, slots = evenly(np.argwhere(is_full), _PROBES).T
    if not len(starts):
        return []
    evidence = _evidence(np.pad(people, [(window, window), (0, 0), (0, 0), (0, 0)]), windows[starts, slots])
    bins = np.arange(len(evidence))[:, None] + len(view_times) - starts * max(window // 2, 1)
    is_known = np.isfinite(evidence)
    total, count = (np.bincount(bins[is_known], weights) for weights in (evidence[is_known], None))
    lags = scene_times[0] - view_times[0] + PERIOD * (np.arange(len(total)) - len(view_times) - window)
    return peaks(lags, total / np.sqrt(count + 1), _CANDIDATES)


def _shapes(views: Sequence[View], times: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N K J 3"]:
    return Sample.of(views, times).bearings(views).mean_shape().astype(np.float32)


def _evidence(people: Float[np.ndarray, "N P J 3"], probes: Float[np.ndarray, "Q J 3 W"]) -> Float[np.ndarray, "M Q"]:
    """By what log factor each probe fits somebody better at each place than it usually does; NaN without anybody."""
    probe_energy = np.sum(probes**2, axis=(1, 2)).T
    best = np.full((len(people) - probes.shape[-1] + 1, len(probes)), np.nan)
    for person in people.swapaxes(0, 1):
        windows = sliding_window_view(person, probes.shape[-1], axis=0)
        products = np.tensordot(windows, probes, axes=([1, 3], [1, 3])).swapaxes(1, 2).astype(float)
        energy = sliding_window_view(np.sum(person**2, axis=(1, 2)), probes.shape[-1])
        count = (energy > 0) @ (probe_energy > 0).astype(float)
        total = energy @ (probe_energy > 0) + (energy > 0) @ probe_energy
        error = (total - 2 * aligned_trace(products)) / np.maximum(count, 1) / people.shape[2]
        best = np.fmin(best, np.where(count >= _MIN_SHARE * np.sum(probe_energy > 0, axis=0), error, np.nan))
    logs = np.ma.masked_invalid(np.log(best.clip(min=0) + _LIFTER_VARIANCE))
    return (np.ma.median(logs, axis=0) - logs).filled(np.nan)


def aligned_trace(products: Float[np.ndarray, "*batch 3 3"]) -> Float[np.ndarray, "*batch"]:
    """The largest trace of a rotation times each matrix. Newton's method on its quartic is far faster than an SVD."""
    cofactors = np.cross(products[..., [1, 2, 0], :], products[..., [2, 0, 1], :])
    determinant = np.sum(products[..., 0, :] * cofactors[..., 0, :], axis=-1)
    squares, cofactor_squares = (np.sum(matrix**2, axis=(-2, -1)) for matrix in (products, cofactors))
    trace = np.sqrt(squares + 2 * np.sqrt(3 * cofactor_squares))
    for _ in range(8):
        excess = trace**2 - squares
        slope = 4 * trace * excess - 8 * determinant
        trace -= (excess**2 - 8 * trace * determinant - 4 * cofactor_squares) / np.maximum(slope, 1e-9)
    return trace
