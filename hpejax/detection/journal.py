"""Detections on the disk: a whole video's, and the stretches from which an interrupted run goes on exactly."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath

from hpejax import inputs
from hpejax.detection.backdrop import Backdrop
from hpejax.detection.following import State
from hpejax.detection.linking import Known
from hpejax.detection.tracks import Sighting, stacked
from hpejax.errors import UserError, reading, require
from hpejax.formats.archives import open_npz
from hpejax.runtime.files import resolved, write_npz

_RESULT_FIELDS = ("frame", "track", "keypoints", "colors")


def read_kept(file: epath.Path) -> dict[str, np.ndarray]:
    """A poses file with the `source` that it is of, or nothing if it is not there."""
    if not file.exists():
        return {}
    # It does not count as an input, as the detections of a changed video replace it.
    with inputs.protected(), reading(file, "kept detections, which are safe to delete"), file.open("rb") as content:
        arrays = dict(open_npz(content))
    require("source" in arrays, f"{file} is not the detector's, and would be replaced. Move it, or write elsewhere.")
    return arrays


def copy_kept(source: epath.Path, target: epath.Path) -> None:
    """Replaces only what the detector wrote. If the cache has been emptied since, there is nothing to copy."""
    if resolved(source) != resolved(target) and (arrays := read_kept(source)):
        read_kept(target)
        write_npz(target, arrays)


class Journal:
    """Opens the folder, and takes up the stretches in it that are of this `source`.

    Attributes:
        done, state: the number of frames that are done, and what the last of them left.
    """

    def __init__(self, folder: epath.Path, source: str) -> None:
        self.done = 0
        self.state = State()
        self._folder = folder
        self._source = source
        self._parts: list[dict[str, np.ndarray]] = []
        # A part that a power cut has damaged is made again.
        with contextlib.suppress(UserError):
            while self._next_file().exists():
                with reading(folder, "kept detections"), self._next_file().open("rb") as file:
                    self._take_up(dict(open_npz(file)))

    def add(self, sightings: Sequence[Sighting], state: State, done: int) -> None:
        # The state's people are the sightings of the last frame.
        arrays: dict[str, Any] = stacked(sightings) | state.known._asdict() | state.backdrop._asdict()
        arrays |= {"due": state.due, "done": done}
        write_npz(self._next_file(), arrays)
        self._take_up(arrays)

    def sightings(self) -> dict[str, np.ndarray]:
        """All so far, with a row for each; or nothing."""
        return {name: np.concatenate([part[name] for part in self._parts]) for name in _RESULT_FIELDS if self._parts}

    def delete(self) -> None:
        self._folder.rmtree(missing_ok=True)

    def _next_file(self) -> epath.Path:
        return self._folder / f"{self._source}-{self.done}.npz"

    def _take_up(self, arrays: dict[str, Any]) -> None:
        last = np.flatnonzero(arrays["frame"] == arrays["done"] - 1)
        people = [Sighting(*(arrays[name][row] for name in Sighting._fields)) for row in last]
        backdrop = Backdrop(*(arrays[name] for name in Backdrop._fields))
        self.state = State(people, Known(*(arrays[name] for name in Known._fields)), backdrop, int(arrays["due"]))
        self.done = int(arrays["done"])
        if len(arrays["frame"]):
            self._parts.append({name: arrays[name] for name in _RESULT_FIELDS})
