"""Progress with the time left: a bar on a terminal, plain lines elsewhere."""

import logging
import math
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

from tqdm import tqdm

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10

Item = TypeVar("Item")


class Progress:
    """The progress of a named job through `total` units, of which `start` are done already."""

    def __init__(self, job: str, total: int, *, unit: str, start: int = 0) -> None:
        self._job = job
        self._total = total
        self._unit = unit
        shown = sys.stderr.isatty() and _log.isEnabledFor(logging.WARNING)
        self._bar = tqdm(desc=job, initial=start, total=total, unit=unit, disable=not shown)
        self._first: tuple[int, float] | None = None
        self._last_line = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def update(self, done: int, note: str = "") -> None:
        """Shows that so many units are done in all."""
        if not self._bar.disable:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(done - self._bar.n)
            return
        now = time.monotonic()
        parts = [f"{self._job}: {self._unit} {done}/{self._total}", note]
        # The pace is taken from the first update on, which leaves compilation out.
        self._first = self._first or (done, now)
        first, first_time = self._first
        if first < done < self._total:
            parts.append(f"{tqdm.format_interval((now - first_time) / (done - first) * (self._total - done))} left")
        if now - self._last_line >= _SECONDS_BETWEEN_LINES or done == self._total:
            self._last_line = now
            _log.info(", ".join(filter(None, parts)))


def tracked(items: Iterable[Item], job: str, total: int, *, unit: str) -> Iterator[Item]:
    """The items, with their progress shown."""
    with Progress(job, total, unit=unit) as progress:
        for done, item in enumerate(items, 1):
            progress.update(done)
            yield item
