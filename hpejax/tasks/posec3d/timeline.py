"""Long recordings: half-overlapping windows, and the stretches in which they agree."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpejax.formats import Clip


class Segment(NamedTuple):
    """Frames `start` up to, not including, `end`. Where nobody is seen, the label is None and the scores are NaN."""

    start: int
    end: int
    label: str | None
    scores: Float[np.ndarray, " K"]


class Recognition(NamedTuple):
    """A clip as a whole, and its timeline: one segment for a short clip."""

    clip: Clip
    whole: Segment
    timeline: list[Segment]


def windows(clip: Clip, length: int) -> list[Clip]:
    """Windows of `length` frames that cover the clip evenly, and overlap by half or more."""
    spare = max(len(clip) - length, 0)
    starts = np.linspace(0, spare, math.ceil(2 * spare / length) + 1).round().astype(int)
    return [clip.cut(start, start + length) for start in starts.tolist()]


def recognition(
    clip: Clip, parts: Sequence[Clip], scores: Float[np.ndarray, "W K"], classes: Sequence[str]
) -> Recognition:
    """A clip's timeline from its windows' scores. Each frame goes with the window whose middle is nearest."""
    middles = [part.first_frame + len(part) / 2 for part in parts]
    edges = [
        clip.first_frame,
        *(round((a + b) / 2) for a, b in itertools.pairwise(middles)),
        clip.first_frame + len(clip),
    ]

    def segment(rows: Sequence[int]) -> Segment:
        shown = [scores[row] for row in rows if np.isfinite(scores[row, 0])]
        mean = np.mean(shown, axis=0) if shown else scores[rows[0]]
        return Segment(edges[rows[0]], edges[rows[-1] + 1], classes[int(mean.argmax())] if shown else None, mean)

    runs = itertools.groupby(range(len(parts)), lambda row: segment([row]).label)
    return Recognition(clip, segment(range(len(parts))), [segment(list(rows)) for _, rows in runs])
