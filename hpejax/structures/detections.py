"""What a detector saw through one camera: any number of people in each frame."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from hpejax.skeletons import Skeleton


@dataclasses.dataclass(frozen=True, eq=False)
class Detections:
    """M detections in order of frame.

    Attributes:
        frames: the number of every frame, empty ones too.
        frame: the frame of each detection.
        layout: "video" may show anybody, "track" follows one person already, and "stills" are unrelated images.
        time: the seconds of each of `frames`, if the frame rate varies.
        image_size: the width and height, if the user gave them.
    """

    keypoints: Float[np.ndarray, "M J 3"]
    skeleton: Skeleton
    frames: Int[np.ndarray, " T"]
    frame: Int[np.ndarray, " M"]
    layout: str
    fps: float | None = None
    time: Float[np.ndarray, " T"] | None = None
    image_size: tuple[int, int] | None = None
