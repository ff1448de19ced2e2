"""What a detector saw through one camera: any number of people in each frame."""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hpejax import skeletons
from hpejax.errors import UserError, require
from hpejax.formats.keypoints import Naming, clean_keypoints, resolve_skeleton
from hpejax.skeletons import Skeleton

MOST_FRAMES = 2_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Detections:
    """M detections in order of frame.

    Attributes:
        frames: the number of every frame, empty ones too.
        frame: the frame of each detection.
        layout: "video" may show anybody, "track" follows one person already, and "stills" are unrelated images.
    """

    keypoints: Float[np.ndarray, "M J 3"]
    skeleton: Skeleton
    frames: Int[np.ndarray, " T"]
    frame: Int[np.ndarray, " M"]
    layout: str
    fps: float | None = None


class Parsed(NamedTuple):
    """A file's content, before it is checked.

    Attributes:
        points: x and y, and a confidence if the file has one.
        empty_frames: frames that the file lists with nobody in them.
        joints: their names, if the file gives them.
        skeletons: those that this format is written with.
        may_be_fractions: whether such files can hold fractions of the image's width and height.
    """

    points: Float[np.ndarray, "M J C"]
    frame: Sequence[int] | np.ndarray
    layout: str = "video"
    empty_frames: Sequence[int] = ()
    joints: Sequence[str] | None = None
    skeletons: Sequence[str] = skeletons.NAMES
    may_be_fractions: bool = False
    fps: float | None = None

    def check(self, naming: Naming, image_size: tuple[float, float] | None) -> Detections:
        require(len(self.points), "nobody was detected in it.")
        keypoints = clean_keypoints(self.points)
        require(keypoints[..., 2].any(), "nobody was detected in it: every confidence is 0.")
        found = keypoints[keypoints[..., 2] > 0][:, :2]
        if self.may_be_fractions and np.mean((found > -0.1) & (found < 1.1)) > 0.7 and np.ptp(found) < 10:
            require(
                image_size,
                "its coordinates are fractions of the image, not pixels. Give the image's size, as in "
                "--image_size=1920x1080.",
            )
            keypoints[..., :2] *= image_size
        frame = np.asarray(self.frame, np.int64)
        frames = np.union1d(frame, np.asarray(self.empty_frames, np.int64))
        if self.layout != "stills":
            require(
                frames[-1] - frames[0] < MOST_FRAMES,
                f"its frames run from {frames[0]} to {frames[-1]}; the limit is {MOST_FRAMES:,} frames. "
                "Number them one by one, or split the recording.",
            )
            frames = np.arange(frames[0], frames[-1] + 1)
        order = np.argsort(frame, kind="stable")
        skeleton = resolve_skeleton(keypoints, self.joints, naming, self.skeletons)
        return Detections(keypoints[order], skeleton, frames, frame[order], self.layout, self.fps)


def frame_numbers(names: Sequence[str]) -> list[int] | None:
    """The frame in each of a series of names like `cam1_0042.json`: the one number that differs among them."""
    numbers = [re.findall(r"\d+", name) for name in names]
    if len({len(found) for found in numbers}) != 1 or not numbers[0]:
        return None
    varying = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    if len(varying) > 1:
        return None
    return [int(number) for number in (varying[0] if varying else [found[-1] for found in numbers])]


def stack_people(people: Sequence[np.ndarray]) -> Float[np.ndarray, "M J C"]:
    shapes = sorted({person.shape for person in people})
    if len(shapes) > 1:
        raise UserError(f"its people have different numbers of joints: {shapes[0][0]} and {shapes[-1][0]}.")
    return np.stack(people) if people else np.zeros((0, 0, 3), np.float32)
