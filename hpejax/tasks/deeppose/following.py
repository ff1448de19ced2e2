"""Finds a person's box without a detector, and carries boxes from frame to frame."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from hpejax.datasets.people import bounding_box, whole_image
from hpejax.tracking.people import owners

_MAX_PASSES = 4
_SMALLEST_BOX = 24  # Pixels.
_PATIENCE = 15  # Frames for which somebody who was given by a box is still looked for where they were lost.
# As shares of the model's usual confidence.
_FOUND, _LOST = 0.85, 0.55

Boxes = Float[np.ndarray, "P 4"]


class Sighting(NamedTuple):
    frame: int
    person: int
    keypoints: Float[np.ndarray, "J 3"]


@dataclasses.dataclass(frozen=True)
class Follower:
    """`estimate` gives the keypoints in some boxes of a photo."""

    estimate: Callable[[Image.Image, Boxes], Float[np.ndarray, "P J 3"]]
    usual_confidence: float

    def find(self, photo: Image.Image) -> Float[np.ndarray, "J 3"]:
        """The person in the whole picture; or, if that is in doubt, the likeliest one in any part of it."""
        best = self._settled(photo, whole_image(photo.size))
        if self._sureness(best) >= _FOUND:
            return best
        tiles = _tiles(photo.size)
        tile = tiles[np.argmax(self._sureness(self.estimate(photo, tiles)))]
        return max(best, self._settled(photo, tile), key=lambda keypoints: float(self._sureness(keypoints)))

    def follow_one(self, frames: Iterable[Image.Image]) -> Iterator[Sighting]:
        """Whoever `find` finds, until they are lost. Then it looks again."""
        box = None
        for number, frame in enumerate(frames):
            keypoints = None if box is None else self._settled(frame, box)
            if keypoints is None or self._sureness(keypoints) < _LOST:
                keypoints, box = self.find(frame), None
            if self._sureness(keypoints) >= _LOST:
                box = _next_box(box, keypoints, frame.size)
                yield Sighting(number, 0, keypoints)

    def follow(self, frames: Iterable[Image.Image], given: Mapping[int, Boxes]) -> Iterator[Sighting]:
        """Everybody who is given. A frame's boxes take over the nearest tracks, and the others start new ones."""
        tracks: dict[int, tuple[np.ndarray, int]] = {}  # Each person's box, and the frame they were last seen in.
        newcomers = itertools.count()
        for number, frame in enumerate(frames):
            tracks = {person: track for person, track in tracks.items() if number - track[1] <= _PATIENCE}
            if number in given:
                known = _owners(given[number], {person: box for person, (box, _) in tracks.items()})
                people = [next(newcomers) if owner is None else owner for owner in known]
                seen = dict(zip(people, self.estimate(frame, given[number]), strict=True))
                tracks |= dict(zip(people, ((box, number) for box in given[number]), strict=True))
            else:
                seen = {person: self._settled(frame, box) for person, (box, _) in tracks.items()}
                seen = {person: keypoints for person, keypoints in seen.items() if self._sureness(keypoints) >= _LOST}
                tracks |= {p: (_next_box(tracks[p][0], keypoints, frame.size), number) for p, keypoints in seen.items()}
            yield from (Sighting(number, person, seen[person]) for person in sorted(seen))

    def _settled(self, photo: Image.Image, box: Float[np.ndarray, "4"]) -> Float[np.ndarray, "J 3"]:
        """Looks again while the pose does not fill its box as poses did in training."""
        for _ in range(_MAX_PASSES):
            keypoints = self.estimate(photo, box[None])[0]
            better = _box_of(keypoints, photo.size)
            if 0.75 < better[2:].max() / box[2:].max() < 1.2 and _apart(box, better) < 0.15:
                break
            box = better
        return keypoints

    def _sureness(self, keypoints: Float[np.ndarray, "*batch J 3"]) -> Float[np.ndarray, "*batch"]:
        return sureness(keypoints) / self.usual_confidence


def sureness(keypoints: Float[np.ndarray, "*batch J 3"]) -> Float[np.ndarray, "*batch"]:
    """The mean confidence of the better half of the joints, as the others may be hidden or out of the picture."""
    return np.sort(keypoints[..., 2], axis=-1)[..., keypoints.shape[-2] // 2 :].mean(axis=-1)


def _box_of(keypoints: Float[np.ndarray, "J 3"], size: tuple[int, int]) -> Float[np.ndarray, "4"]:
    likely = keypoints[keypoints[:, 2] >= 0.1 * keypoints[:, 2].max(), :2]
    box = bounding_box(np.clip(likely, 0, size), 1.3)
    return np.concatenate([box[:2], np.maximum(box[2:], _SMALLEST_BOX)])


def _next_box(box: np.ndarray | None, keypoints: np.ndarray, size: tuple[int, int]) -> Float[np.ndarray, "4"]:
    """Its size changes slowly, so that one frame's stray joint does not throw the next frame off."""
    new = _box_of(keypoints, size)
    return new if box is None else np.concatenate([new[:2], (new[2:] + box[2:]) / 2])


def _apart(one: Float[np.ndarray, "*batch 4"], other: Float[np.ndarray, "*batch 4"]) -> Float[np.ndarray, "*batch"]:
    return np.linalg.norm(one[..., :2] - other[..., :2], axis=-1) / one[..., 2:].max(axis=-1)


def _owners(boxes: Boxes, tracks: Mapping[int, Float[np.ndarray, "4"]]) -> list[int | None]:
    return owners(_apart(boxes[:, None], np.reshape(list(tracks.values()), (1, -1, 4))), list(tracks), 0.5)


def _tiles(size: tuple[int, int]) -> Boxes:
    """Overlapping squares, half as long as the picture."""
    side = max(size) / 2
    counts = [max(round(2 * length / side) - 1, 1) for length in size]
    xs, ys = (length * np.arange(1, count + 1) / (count + 1) for length, count in zip(size, counts, strict=True))
    return np.array([(x, y, side, side) for x in xs for y in ys], np.float32)
