"""Finds a person's bounding box without a detector, and carries boxes from frame to frame."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from jaxtyping import Float
from PIL import Image

from hpejax.datasets.people import person_boxes
from hpejax.detection.results import PoseDetection
from hpejax.structures import Boxes
from hpejax.tracking.tracker import Track, Tracker

# Pose scores, as shares of the model's median one.
_CONFIDENT_SCORE = 0.85  # From here on, the rest of the picture is not searched.
_MIN_SCORE = 0.55  # Below it, the person is lost.

# From a pose to its bounding box.
_MIN_JOINT_CONFIDENCE = 0.1  # Of the best joint's. Weaker joints are guesses, which would stretch the box.
_MARGIN = 1.3  # A little more than in training, as a pose that was cut off must be able to grow.
_MIN_SIDE = 24  # Pixels.

# A box has converged once the next one differs by about as little as training crops do.
_MIN_SIZE_RATIO = 0.75
_MAX_SIZE_RATIO = 1.2
_MAX_SHIFT = 0.15  # Of its longer side.
_MAX_PASSES = 4

_PATIENCE = 15  # Frames for which somebody who was given by a box is still looked for where they were lost.
_MAX_TRACK_SHIFT = 0.5  # Of a given box's longer side. A track further away has its centre outside the box.


@dataclasses.dataclass(frozen=True)
class PoseTracker:
    """Finds and follows people with nothing but a single-person pose estimator.

    Attributes:
        estimate: gives the keypoints in P bounding boxes of a photo.
        median_score: the estimator's median `pose_score` on real people.
    """

    estimate: Callable[[Image.Image, Boxes], Float[np.ndarray, "P J 3"]]
    median_score: float

    def find(self, photo: Image.Image) -> Float[np.ndarray, "J 3"]:
        """The person in the whole picture; or, if that is in doubt, the likeliest one in any part of it."""
        whole = self._refined(photo, Boxes.of_image(photo.size))
        if self._score(whole) >= _CONFIDENT_SCORE:
            return whole
        tiles = _tiles(photo.size)
        tile = tiles[np.argmax(self._score(self.estimate(photo, tiles)))]
        return max(whole, self._refined(photo, tile), key=lambda keypoints: float(self._score(keypoints)))

    def follow_one(self, frames: Iterable[Image.Image]) -> Iterator[PoseDetection]:
        """Whoever `find` finds, until they are lost. Then it looks again."""
        box = None
        for number, frame in enumerate(frames):
            keypoints = None if box is None else self._refined(frame, box)
            if keypoints is None or self._score(keypoints) < _MIN_SCORE:
                keypoints = self.find(frame)
                box = None
            if self._score(keypoints) >= _MIN_SCORE:
                box = _next_box(box, keypoints, frame.size)
                yield PoseDetection(number, 0, keypoints)

    def follow(self, frames: Iterable[Image.Image], given: Mapping[int, Boxes]) -> Iterator[PoseDetection]:
        """Everybody who is given a box in some frame. Boxes take over the nearest tracks, or start new ones."""
        tracker: Tracker[Boxes] = Tracker(_PATIENCE, _MAX_TRACK_SHIFT)
        for number, frame in enumerate(frames):
            poses = {}
            if number in given:
                boxes = given[number]
                states = [boxes[row] for row in range(len(boxes))]
                people = tracker.update(number, states, functools.partial(_track_costs, boxes))
                poses = dict(zip(people, self.estimate(frame, boxes), strict=True))
            else:
                for person, track in tracker.live(number).items():
                    keypoints = self._refined(frame, track.state)
                    if self._score(keypoints) >= _MIN_SCORE:
                        poses[person] = keypoints
                        tracker.extend(person, _next_box(track.state, keypoints, frame.size), number)
            for person in sorted(poses):
                yield PoseDetection(number, person, poses[person])

    def _refined(self, photo: Image.Image, box: Boxes) -> Float[np.ndarray, "J 3"]:
        """Estimates again while the pose does not fill its box as poses did in training."""
        for _ in range(_MAX_PASSES):
            keypoints = self.estimate(photo, box[None])[0]
            better = _bounding_box(keypoints, photo.size)
            ratio = better.size.max() / box.size.max()
            if _MIN_SIZE_RATIO < ratio < _MAX_SIZE_RATIO and _shift(box, better) < _MAX_SHIFT:
                break
            box = better
        return keypoints

    def _score(self, keypoints: Float[np.ndarray, "*batch J 3"]) -> Float[np.ndarray, "*batch"]:
        return pose_score(keypoints) / self.median_score


def pose_score(keypoints: Float[np.ndarray, "*batch J 3"]) -> Float[np.ndarray, "*batch"]:
    """The mean confidence of the better half of the joints, as the others may be hidden or out of the picture.

    Example:
        >>> float(pose_score(np.array([[0, 0, 0.1], [0, 0, 1.0], [0, 0, 0.0], [0, 0, 0.5]])))
        0.75
    """
    return np.sort(keypoints[..., 2], axis=-1)[..., keypoints.shape[-2] // 2 :].mean(axis=-1)


def _bounding_box(keypoints: Float[np.ndarray, "J 3"], image_size: tuple[int, int]) -> Boxes:
    confident = keypoints[:, 2] >= _MIN_JOINT_CONFIDENCE * keypoints[:, 2].max()
    box = person_boxes(np.clip(keypoints[confident, :2], 0, image_size), _MARGIN)
    return Boxes.from_center_size(np.concatenate([box.center, np.maximum(box.size, _MIN_SIDE)]))


def _next_box(box: Boxes | None, keypoints: Float[np.ndarray, "J 3"], image_size: tuple[int, int]) -> Boxes:
    """Its size changes slowly, so that one frame's stray joint does not throw the next frame off."""
    new = _bounding_box(keypoints, image_size)
    return new if box is None else Boxes.from_center_size(np.concatenate([new.center, (new.size + box.size) / 2]))


def _shift(box: Boxes, other: Boxes) -> Float[np.ndarray, "*batch"]:
    """The distance between the centres, in longer sides of the first box."""
    return np.linalg.norm(box.center - other.center, axis=-1) / box.size.max(axis=-1)


def _track_costs(boxes: Boxes, tracks: list[Track[Boxes]]) -> Float[np.ndarray, "P K"]:
    return _shift(boxes[:, None], Boxes(np.stack([track.state.corners for track in tracks])))


def _tiles(image_size: tuple[int, int]) -> Boxes:
    """Overlapping squares, half as long as the picture."""
    side = max(image_size) / 2

    def centers(length: int) -> Float[np.ndarray, " N"]:
        count = max(round(2 * length / side) - 1, 1)
        return length * np.arange(1, count + 1) / (count + 1)

    width, height = image_size
    return Boxes.from_center_size(np.array([(x, y, side, side) for x in centers(width) for y in centers(height)]))
