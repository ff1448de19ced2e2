"""MOTChallenge's text: a line of frame, id, left, top, width, height and score for each box."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hpejax.runtime.files import PathLike, write_bytes
from hpejax.structures import Boxes

_LINE = "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1\n"


class Tracks(NamedTuple):
    """N bounding boxes as left, top, right and bottom, with pixel centres at integers. Numbers count from 0."""

    frame: Int[np.ndarray, " N"]
    person: Int[np.ndarray, " N"]
    boxes: Float[np.ndarray, "N 4"]


def write_mot(path: PathLike, tracks: Tracks, scores: Float[np.ndarray, " N"]) -> None:
    """In the file everything counts from 1, so a box that starts at the image's edge has a left of 1."""
    corner = tracks.boxes[:, :2] + 1.5
    size = Boxes(tracks.boxes).size
    rows = np.column_stack([tracks.frame + 1, tracks.person + 1, corner, size, scores])
    write_bytes(path, "".join(_LINE % tuple(row) for row in rows.tolist()).encode())
