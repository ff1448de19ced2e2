"""A keypoint file's content, and the checks that every kind of file then goes through."""

import itertools
import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from hpejax.errors import UserError, require
from hpejax.formats.keypoints import units
from hpejax.formats.keypoints.naming import SkeletonHint, resolve_skeleton
from hpejax.formats.keypoints.presence import clean_keypoints, drop_guesses
from hpejax.formats.sizes import Size
from hpejax.formats.timing import Clock, frame_range
from hpejax.structures.detections import Detections


class Parsed(NamedTuple):
    """One camera's detections, as its file has them.

    Attributes:
        points: x and y, and a score if the file has one.
        layout: as for `Detections`.
        empty_frames: frames that the file lists with nobody in them.
        joints: their names, if the file gives them.
        skeletons: those that this format is typically written with.
        whole_image: the detections whose bounding box is the whole image.
        may_be_signed: see `units.scale_to_pixels`.
        may_be_3d: the file does not say that the third number is a score.
    """

    points: Float[np.ndarray, "M J C"]
    frame: Sequence[int] | np.ndarray
    layout: str = "video"
    empty_frames: Sequence[int] | np.ndarray = ()
    joints: Sequence[str] | None = None
    skeletons: Sequence[str] = ()
    clock: Clock = Clock()
    whole_image: Bool[np.ndarray, " M"] | None = None
    may_be_signed: bool = False
    may_be_3d: bool = False

    def check(self, hint: SkeletonHint, image_size: Size | None) -> Detections:
        """The detections in pixels, with their skeleton, and without the joints and people that are not there."""
        require(self.points.size, "nobody was detected in it.")
        keypoints = clean_keypoints(self.points)
        drop_guesses(keypoints, self.whole_image)
        require(keypoints[..., 2].any(), "nobody was detected in it: every confidence is 0, or that of a guess.")
        frame = np.asarray(self.frame, np.int64)
        frames = np.union1d(frame, np.asarray(self.empty_frames, np.int64))
        if self.layout != "stills":
            frames = frame_range(frames)

        skeleton = resolve_skeleton(keypoints, self.joints, hint, self.skeletons)
        if self.may_be_3d and self.points.shape[-1] == 3:
            units.refuse_depth(self.points, skeleton)
        units.refuse_world_landmarks(keypoints, skeleton)
        units.scale_to_pixels(keypoints, image_size, may_be_signed=self.may_be_signed)
        order = np.argsort(frame, kind="stable")
        return Detections(keypoints[order], skeleton, frames, frame[order], self.layout, *self.clock, image_size)

    def counted_from_zero(self) -> "Parsed":
        """For a file whose first frame has the number 1."""
        return self._replace(frame=np.subtract(self.frame, 1), empty_frames=np.subtract(self.empty_frames, 1))


def frame_numbers(names: Sequence[str]) -> list[int] | None:
    """The frame in each of a series of names like `cam1_0042.json`: the one number that differs among them.

    Of several that rise together it is the last, as Pose2Sim adds its own count to the name of an image.

    Example:
        >>> frame_numbers(["cam1_0042.json", "cam1_0043.json"])
        [42, 43]
        >>> frame_numbers(["cam1_0042.json", "cam1_0043.json", "cam2_0042.json"]) is None
        True
    """
    numbers = [re.findall(r"\d+", name) for name in names]
    if len({len(found) for found in numbers}) != 1 or not numbers[0]:
        return None
    varying = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    if len(varying) > 1:
        rows = sorted(tuple(map(int, row)) for row in zip(*varying, strict=True))
        if not all(all(map(operator.lt, before, after)) for before, after in itertools.pairwise(rows)):
            return None
    return [int(number) for number in (varying[-1] if varying else [found[-1] for found in numbers])]


def stack_people(people: Sequence[Float[np.ndarray, "J C"]]) -> Float[np.ndarray, "M J C"]:
    """One array of the detections, which must all have the same joints."""
    shapes = sorted({person.shape for person in people})
    if len(shapes) > 1:
        raise UserError(f"its people have different numbers of joints: {shapes[0][0]} and {shapes[-1][0]}.")
    return np.stack(people) if people else np.zeros((0, 0, 3), np.float32)


def score_unscored(points: Float[np.ndarray, "M J 3"]) -> Float[np.ndarray, "M J 3"]:
    """Gives a score of 1, in place, to the detections that have none at all, such as those labelled by a person."""
    points[np.isnan(points[..., 2]).all(axis=-1), :, 2] = 1
    return points
