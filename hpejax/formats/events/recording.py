"""Event recordings of any length, read a piece at a time."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy.ndimage
from jaxtyping import Bool, Int, Num, UInt8

from hpejax.errors import reading, require

MAX_SIDE = 4096
_HOT_FACTOR = 10  # A real edge fires a pixel's neighbours too, so only a faulty pixel stands out this far.


class Events(NamedTuple):
    """Each event's time, pixel and polarity."""

    t: Int[np.ndarray, " N"]  # Microseconds, as int64: float32 cannot tell epoch times two minutes apart.
    x: Int[np.ndarray, " N"]
    y: Int[np.ndarray, " N"]
    on: Bool[np.ndarray, " N"]

    @classmethod
    def checked(cls, t: Num[np.ndarray, " N"], x: np.ndarray, y: np.ndarray, polarity: np.ndarray) -> Self:
        """Polarity may be boolean, 0 and 1, or -1 and 1."""
        require(len({np.shape(column) for column in (t, x, y, polarity)}) == 1, "t, x, y and p differ in length.")
        require(np.isfinite(t).all(), "it has a time that is not finite.")
        require(
            np.all((polarity == 1) | (polarity == 0) | (polarity == np.int8(-1))),
            "its polarities are not 0 and 1, or -1 and 1. The columns must be t, x, y, p, or be named in a header.",
        )
        for place in (x, y):
            require(
                np.all((place >= 0) & (place < MAX_SIDE) & (place == place.astype(np.int16))),
                f"x and y must be whole pixels from 0 to {MAX_SIDE - 1}.",
            )
        return cls(t.astype(np.int64), x.astype(np.int16), y.astype(np.int16), polarity > 0)

    @classmethod
    def joined(cls, pieces: Iterable[Self]) -> Self:
        nothing = (np.zeros(0, kind) for kind in (np.int64, np.int16, np.int16, bool))
        return cls(*map(np.concatenate, zip(nothing, *pieces, strict=True)))

    def select(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in self))

    def in_order(self) -> Self:
        return self if np.all(self.t[:-1] <= self.t[1:]) else self.select(np.argsort(self.t, kind="stable"))


class Frame(NamedTuple):
    """A grey frame, and its time in microseconds."""

    t: int
    grey: UInt8[np.ndarray, "H W"]


class Source(NamedTuple):
    """What a reader offers. Each call starts again from the file's beginning."""

    events: Callable[[], Iterable[Events]]
    frames: Callable[[], Iterable[Frame]] = tuple
    size: tuple[int, int] | None = None


class Recording:
    """An event recording. Opening it reads through the events once, and keeps only their counts.

    Attributes:
        size: the sensor's width and height. Where neither file nor caller says, the events' extent.
        first, last: the times of the earliest and latest event.
        counts: the events of each pixel.
    """

    def __init__(self, name: str, source: Source, size: tuple[int, int] | None = None) -> None:
        self.name = name
        self._source = source
        counts = np.zeros((MAX_SIDE, MAX_SIDE), np.int64)
        spans = []
        width = height = 0
        for piece in self._pieces():
            np.add.at(counts.ravel(), piece.y.astype(int) * MAX_SIDE + piece.x, 1)
            width = max(width, int(piece.x.max()) + 1)
            height = max(height, int(piece.y.max()) + 1)
            spans.append((int(piece.t.min()), int(piece.t.max())))
        require(spans, f"{name}: it holds no events.")
        self.first_frame = next(self.frames(), None)
        shown = None if self.first_frame is None else self.first_frame.grey.shape[::-1]
        self.size = size or source.size or shown or (width, height)
        require(
            width <= self.size[0] and height <= self.size[1] and shown in (None, self.size),
            f"{name}: its events reach {width}x{height}"
            + (f" and its frames are {shown[0]}x{shown[1]}" if shown else "")
            + f", which does not fit a sensor of {self.size[0]}x{self.size[1]}.",
        )
        self.counts = counts[: self.size[1], : self.size[0]].copy()
        starts, ends = np.transpose(spans)
        self.first = int(starts.min())
        self.last = int(ends.max())
        self._earliest_to_come = np.append(np.minimum.accumulate(starts[::-1])[::-1][1:], np.iinfo(np.int64).max)

    @functools.cached_property
    def hot(self) -> Bool[np.ndarray, "H W"]:
        """The pixels that fire ten times as often as all but two of their neighbours, over the whole recording."""
        return self.counts > _HOT_FACTOR * (scipy.ndimage.rank_filter(self.counts, -4, 3, mode="mirror") + 2)

    def events(self) -> Events:
        """All of them in order of time, those of hot pixels too."""
        return Events.joined(self._pieces()).in_order()

    def frames(self) -> Iterator[Frame]:
        """The grey frames, if it has any."""
        with reading(self.name, "an event recording"):
            yield from self._source.frames()

    def packets(self, edges: Sequence[int]) -> Iterator[Events]:
        """The events from each time up to the next, without hot pixels. A packet may be empty."""
        pieces = zip(self._pieces(), self._earliest_to_come.tolist(), strict=True)
        held = Events.joined([])
        complete_until = self.first
        for start, end in itertools.pairwise(edges):
            fresh = []
            while complete_until < end:
                piece, complete_until = next(pieces)
                fresh.append(piece.select(~self.hot[piece.y, piece.x] & (piece.t >= start)))
            held = Events.joined([held, *fresh]).in_order() if fresh else held
            first, last = np.searchsorted(held.t, [start, end])
            yield held.select(slice(first, last))
            held = held.select(slice(last, None))

    def _pieces(self) -> Iterator[Events]:
        with reading(self.name, "an event recording"):
            yield from (piece for piece in self._source.events() if len(piece.t))


def grey_of(image: UInt8[np.ndarray, "*batch 3"]) -> UInt8[np.ndarray, "*batch"]:
    """The luma of RGB."""
    return (image @ np.array([0.299, 0.587, 0.114], np.float32) + 0.5).astype(np.uint8)
