"""Progress with the time left: a bar on a terminal, plain lines elsewhere."""

import logging
import math
import sys
import time
from typing import Self

from tqdm import tqdm

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, stage: str, start: int, total: int) -> None:
        self._stage, self._total = stage, total
        self._bar = tqdm(desc=stage, initial=start, total=total, unit="step", disable=not sys.stderr.isatty())
        self._first: tuple[int, float] | None = None
        self._last_line = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def update(self, step: int, loss: float) -> None:
        if not self._bar.disable:
            self._bar.set_postfix_str(f"loss {loss:.4f}", refresh=False)
            self._bar.update(step - self._bar.n)
            return
        now = time.monotonic()
        line = f"{self._stage}: step {step}/{self._total}, loss {loss:.4f}"
        # The pace is taken from the first update on, which leaves compilation out.
        first_step, first_time = self._first = self._first or (step, now)
        if first_step < step < self._total:
            line += f", {tqdm.format_interval((now - first_time) / (step - first_step) * (self._total - step))} left"
        if now - self._last_line >= _SECONDS_BETWEEN_LINES or step == self._total:
            self._last_line = now
            _log.info(line)
