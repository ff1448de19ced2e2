"""How well two cameras' keypoints can be views of one body, and at which lag. No model or calibration is needed.

Errors are distances from the epipolar constraint, in body radii (about 0.4 m).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import fft

from hpejax.geometry.robust import reweighted
from hpejax.tracking.people import center_and_radius

Track = Float[np.ndarray, "T J 3"]

MIN_FRAMES = 15
_MIN_JOINTS = 6
_SAMPLE_FRAMES = 240
_MAX_ERROR = 0.25
_STATIC_OUTLIER_SCALES = (0.05,) * 5
_MOVING_OUTLIER_SCALES = (0.1,) * 2
# Two tracks are one person if the error is as low as a detector's own, or low and also far lower than at wrong lags.
_SAME_PERSON_ERROR = 0.036
_SAME_PERSON_CONTRASTED_ERROR = 0.028
_TRAVELLING_CONTRAST = 0.55
_WRONG_LAG_QUANTILES = (0, 0.13, 0.29, 0.71, 0.87, 1)  # Uneven, so that a periodic motion cannot match them all.
_CHANCE_GAIN = 1.2  # Over the root of the frames compared.
_CANDIDATES = 6
# A lag is removed only if it lowers the error by this share, or by what chance could in a short take.
_CLEAR_GAIN = 0.08
_FRACTION_GAIN = 0.025  # Likewise for a fraction of a frame, which costs an interpolation.
# Cameras count as static if one geometry for all frames fits nearly as well as one for each frame.
_STATIC_RATIO = 1.4


class TimeOffset(NamedTuple):
    lag: float  # The second track's frame t + lag shows the first's frame t.
    error: float
    contrast: float  # The error over that at wrong lags: low for one moving person, near 1 for two people.
    is_static: bool

    @property
    def travels(self) -> bool:
        """Whether it is plainly one person, before cameras that move."""
        return not self.is_static and self.contrast < _TRAVELLING_CONTRAST and self.same_person

    @property
    def same_person(self) -> bool:
        return self.error * self.contrast < _SAME_PERSON_CONTRASTED_ERROR or self.error < _SAME_PERSON_ERROR


def looks_static(first: Track, second: Track) -> bool:
    """Whether two synchronised cameras stand still."""
    pair = _shared(first, second, 0)
    return pair is not None and _static_error(*pair) < _STATIC_RATIO * _moving_error(*pair)


def estimate_time_offset(first: Track, second: Track, *, search: bool = True) -> TimeOffset | None:
    """The constant lag that fits best, if `search`. None if the tracks share too few frames at any lag.

    The tracks must overlap for at least half of the shorter one.
    """

    def error(measure: str, lag: int, frames: np.ndarray | None = None) -> float:
        pair = _shared(first, second, lag, frames)
        return np.inf if pair is None else (_static_error if measure == "static" else _moving_error)(*pair)

    lags, curves = _all_lags(first, second)
    if not len(lags):
        return None
    candidates = sorted({0, *(int(lag) for curve in curves for lag in _minima(lags, curve))}) if search else [0]
    best = {kind: min((error(kind, lag), lag) for lag in candidates) for kind in ("static", "moving")}
    if not np.isfinite(best["moving"][0]):
        return None
    kind = "static" if best["static"][0] < _STATIC_RATIO * best["moving"][0] else "moving"
    lag = float(best[kind][1])
    if search:
        lag = _refine(lambda lag, frames: error(kind, lag, frames), best[kind][1], first, second)
    wrong = [error(kind, int(lag)) for lag in np.quantile(lags, _WRONG_LAG_QUANTILES, method="nearest")]
    return TimeOffset(
        lag, error("moving", round(lag)), best[kind][0] / max(float(np.median(wrong)), 1e-9), kind == "static"
    )


def _refine(error: Callable[[int, np.ndarray], float], lag: int, first: Track, second: Track) -> float:
    """Walks downhill to the best lag, to a fraction of a frame. Lags are compared on the same frames."""

    def compare(*lags: int) -> list[float]:
        frames = np.arange(max(0, -min(lags)), min(len(first), len(second) - max(lags)))
        return [error(lag, frames) for lag in lags]

    for _ in range(30):
        before, here, after = compare(lag - 1, lag, lag + 1)
        if here <= min(before, after):
            break
        lag += -1 if before < after else 1
    if not np.isfinite(before + here + after) or here > min(before, after):
        return float(lag)
    # Noise and the error from a wrong lag add in squares, so the squares lie on a parabola.
    slope = (after**2 - before**2) / 2
    curvature = max(before**2 - 2 * here**2 + after**2, 1e-12)
    fraction = -slope / curvature
    remaining = np.sqrt(max(here**2 - slope**2 / (2 * curvature), 0)) / max(here, 1e-9)
    unshifted, shifted = compare(0, lag)
    compared = min(len(first), len(second) - max(lag, 0)) + min(lag, 0)
    clear = 1 - max(_CLEAR_GAIN, _CHANCE_GAIN / np.sqrt(max(compared, 1)))
    if lag and np.isfinite(unshifted) and shifted * remaining > clear * unshifted:
        return 0.0
    return lag + (fraction if remaining < 1 - _FRACTION_GAIN else 0.0)


def _shared(first: Track, second: Track, lag: int, frames: np.ndarray | None = None) -> tuple[Track, Track] | None:
    """A sample of the frames in which both see the person, each centred and scaled as a whole."""
    frames = np.arange(max(0, -lag), min(len(first), len(second) - lag)) if frames is None else frames
    frames = frames[:: len(frames) // (8 * _SAMPLE_FRAMES) + 1]
    frames = frames[np.count_nonzero(first[frames, :, 2] * second[frames + lag, :, 2], axis=-1) >= _MIN_JOINTS]
    if len(frames) < MIN_FRAMES // 2:
        return None
    frames = frames[:: len(frames) // _SAMPLE_FRAMES + 1]
    return _normalized(first[frames], each_frame=False), _normalized(second[frames + lag], each_frame=False)


def _normalized(track: Track, *, each_frame: bool) -> Track:
    center, radius = center_and_radius(track)
    if not each_frame:
        center = np.median(center[radius > 0], axis=0)[None]
        radius = np.median(radius[radius > 0])[None]
    points = (track[..., :2] - center[:, None]) / np.maximum(radius, 1e-9)[:, None, None]
    return np.concatenate([points, track[..., 2:]], axis=-1, dtype=float)


def _static_error(first: Track, second: Track) -> float:
    """The Sampson distance under one robustly fitted fundamental matrix."""
    confidence = (first[..., 2] * second[..., 2]).ravel()
    one, other = (np.pad(x[..., :2].reshape(-1, 2), ((0, 0), (0, 1)), constant_values=1) for x in (first, second))
    design = (other[:, :, None] * one[:, None]).reshape(-1, 9)

    def eight_point(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matrix = np.linalg.eigh(design.T @ (design * weights[:, None]))[1][:, 0].reshape(3, 3)
        gradient = np.sum((one @ matrix[:2].T) ** 2 + (other @ matrix[:, :2]) ** 2, axis=-1) + 1e-9
        distance = np.abs(design @ matrix.ravel()) / np.sqrt(gradient)
        return distance, distance, confidence / (gradient + 0.1 * gradient.mean())

    distance, _ = reweighted(eight_point, confidence, _STATIC_OUTLIER_SCALES)
    return float(np.average(np.minimum(distance, _MAX_ERROR), weights=confidence))


def _moving_error(first: Track, second: Track) -> float:
    """The distance from the plane on which two weak-perspective views of each frame must lie."""
    confidence = first[..., 2] * second[..., 2]
    points = np.concatenate([first[..., :2], second[..., :2]], axis=-1)
    precision = confidence[..., None]

    def fit_plane(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centered = points - np.sum(points * weights, axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        distance = np.abs(centered @ np.linalg.eigh(centered.mT @ (centered * weights))[1][..., :1])
        return distance, distance, precision

    distance, _ = reweighted(fit_plane, precision, _MOVING_OUTLIER_SCALES)
    return float(np.average(np.minimum(distance[..., 0], _MAX_ERROR), weights=confidence))


def _all_lags(first: Track, second: Track) -> tuple[np.ndarray, list[np.ndarray]]:
    """The lags with enough overlap, and two rough errors at each: for static cameras and for moving ones.

    The normal matrix of the eight-point algorithm is a cross-correlation of products of each camera's
    coordinates, so Fourier transforms give it for all lags at once.
    """
    size = fft.next_fast_len(len(first) + len(second), real=True)
    lags = np.arange(1 - len(first), len(second))
    seen = [np.count_nonzero(track[..., 2], axis=-1) >= _MIN_JOINTS for track in (first, second)]
    overlap = fft.irfft(fft.rfft(seen[0] * 1.0, size).conj() * fft.rfft(seen[1] * 1.0, size), size)[lags]
    lags = lags[overlap > max(MIN_FRAMES, min(seen[0].sum(), seen[1].sum()) / 2) - 0.5]
    if not len(lags):
        return lags, []

    def spectrum(track: Track, joint: int) -> np.ndarray:
        points = np.pad(track[:, joint, :2], ((0, 0), (0, 1)), constant_values=1)
        return fft.rfft(track[:, joint, 2, None, None] * points[:, :, None] * points[:, None], size, axis=0)

    curves = []
    for each_frame in (False, True):
        one, other = (_normalized(track, each_frame=each_frame) for track in (first, second))
        products = sum(
            np.einsum("tab,tcd->tacbd", spectrum(one, joint).conj(), spectrum(other, joint))
            for joint in range(first.shape[1])
        )
        normal = fft.irfft(products, size, axis=0)[lags].reshape(-1, 9, 9)
        curves.append(np.linalg.eigvalsh(normal)[:, 0] / np.maximum(normal[:, 8, 8], 1e-9))
    return lags, curves


def _minima(lags: np.ndarray, curve: np.ndarray) -> np.ndarray:
    padded = np.pad(curve, 1, constant_values=np.inf)
    dips = np.flatnonzero((curve <= padded[:-2]) & (curve <= padded[2:]))
    return lags[dips[np.argsort(curve[dips])[:_CANDIDATES]]]
