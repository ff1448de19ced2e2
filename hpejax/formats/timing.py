"""Frame numbers and timestamps."""

import logging
import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real

from hpejax.errors import require

_log = logging.getLogger(__name__)

DEFAULT_FPS = 30.0
MAX_FRAMES = 2_000_000
MAX_FPS = 1e5

# Gaps cost memory and time as frames do, so a small file may not have vast ones.
_FREE_GAP_FRAMES = 50_000
_GAP_FRAMES_PER_ROW = 20

_SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "ns": 1e-9}
_FRAME_SECONDS = (0.0015, 0.9)  # A frame lasts so long, which tells the unit of times that name none.
_ROUNDED_TIME = 0.35  # Frames. Times of two decimals are so far off at 60 fps.


class Clock(NamedTuple):
    """A recording's mean frame rate; and each frame's time in seconds, unless frame / fps gives it."""

    fps: float | None = None
    time: Float[np.ndarray, " T"] | None = None


def checked_fps(fps: object) -> float | None:
    """A file's frame rate, if it states one."""
    if fps is None:
        return None
    rate = float(np.asarray(fps).item())
    require(1 / MAX_FPS < rate < MAX_FPS, f"`fps` must be a positive frame rate, not {rate:g}.")
    return rate


def checked_frames(frame: np.ndarray) -> Int[np.ndarray, " N"]:
    """A file's frame numbers as integers."""
    is_whole = frame.dtype.kind in "iuf" and (np.abs(frame) < 2**53).all() and not (frame % 1).any()
    require(is_whole, "`frame` must hold whole numbers.")
    return frame.astype(int)


def require_affordable(frames: float, rows: int) -> None:
    """Refuses a recording that is too long, or whose few `rows` are numbered so that it is nearly all gaps."""
    limit = min(MAX_FRAMES, _FREE_GAP_FRAMES + _GAP_FRAMES_PER_ROW * rows)
    require(
        frames <= limit,
        f"its {rows:,} rows would span {frames:,.0f} frames; the limit is {limit:,}. "
        "Number the frames one by one, or split the recording.",
    )


def frame_range(frame: Real[np.ndarray, " N"]) -> Int[np.ndarray, " T"]:
    """Every frame from the first of these to the last."""
    first = int(frame.min())
    last = int(frame.max())
    require_affordable(last - first + 1, len(frame))
    return np.arange(first, last + 1)


def clock_of(
    frame: Int[np.ndarray, " N"], time: Float[np.ndarray, " N"], *, tolerance: float = 0.1, stated: float | None = None
) -> Clock:
    """The clock of every frame from the first to the last, given the seconds of some in rising order.

    Args:
        tolerance: times within so many frames of a constant rate are taken for that rate, rounded.
        stated: the rate that the file claims, which is kept if it is true.
    """
    require(np.isfinite(time).all() and (np.diff(time) > 0).all(), "its times must rise from frame to frame.")
    if len(frame) < 2:
        return Clock()
    count = frame - frame[0]
    elapsed = time - time[0]
    fitted = 1 / np.polyfit(count, elapsed, 1)[0]
    standard = min(round(fitted), round(fitted * 1.001) / 1.001, key=lambda fps: abs(fps - fitted))
    for fps in (stated, standard, fitted):
        if fps and np.abs(elapsed * fps - count).max() <= tolerance:
            return Clock(checked_fps(fps))
    fps = count[-1] / elapsed[-1]
    return Clock(checked_fps(fps), frame[0] / fps + np.interp(frame_range(frame), frame, elapsed))


def clock_of_column(frame: Int[np.ndarray, " N"], time: Float[np.ndarray, " N"], title: str) -> Clock:
    """The clock from the times that a file lists beside its keypoints; an empty one if they are unusable.

    Args:
        frame: distinct frame numbers, in rising order.
        time: NaN where the file has no number.
        title: the column's or the key's name, which may end in a unit. Otherwise the times' spacing tells it.
    """
    is_timed = np.isfinite(time)
    steps = np.diff(time[is_timed]) / np.diff(frame[is_timed])
    if not len(steps) or not (steps > 0).all():
        _log.warning("The column %r does not hold seconds that rise from frame to frame, so it is not used.", title)
        return Clock()
    shortest, longest = _FRAME_SECONDS
    fitting = (unit for unit in _SECONDS.values() if shortest < unit * np.median(steps) < longest)
    unit = _SECONDS.get(re.findall(r"[a-z]+", title.lower())[-1]) or next(fitting, None)
    if not unit:
        return Clock()
    clock = clock_of(frame[is_timed], unit * time[is_timed], tolerance=_ROUNDED_TIME)
    require(
        clock.time is None or (is_timed[0] and is_timed[-1]),
        f"its frame rate varies, but its first or last {title!r} is no number.",
    )
    return clock


def steady_frames(time: Float[np.ndarray, " T"], fps: float) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]:
    """The frames of a constant rate that lie within these times, and the fractional row of `time` at each."""
    require_affordable((time[-1] - time[0]) * fps, len(time))
    frames = np.arange(np.ceil(time[0] * fps - 1e-6), time[-1] * fps + 1e-6).astype(int)
    return frames, np.interp(frames / fps, time, np.arange(len(time)))
