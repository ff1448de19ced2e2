"""Videos whose people are labelled with a body's parameters, as the readers of BEDLAM and 3DPW give them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from etils import epath
from jaxtyping import Float, Int

from hpejax.errors import require


class BodyTrack(NamedTuple):
    """One person's ground truth, in the frames that label them.

    Attributes:
        model: "smplx" for the neutral SMPL-X; "male" or "female" for that SMPL.
        pose: in the camera's axes.
        camera_rotation: camera from world, if the labels were in the world's axes. A body rotates about its pelvis,
            so its translation in the camera's axes is translation + (camera_rotation - I) @ pelvis.
    """

    model: str
    frames: Int[np.ndarray, " N"]
    pose: Float[np.ndarray, "N J 3"]
    shape: Float[np.ndarray, " S"]
    translation: Float[np.ndarray, "N 3"]
    camera_rotation: Float[np.ndarray, "N 3 3"] | None = None


class BodyTake(NamedTuple):
    """One video. If `clockwise`, its pictures must be rotated that way by 90 degrees to fit their labels."""

    name: str
    photos: Sequence[epath.Path]
    intrinsics: Float[np.ndarray, "T 3 3"]
    fps: float
    tracks: Sequence[BodyTrack]
    clockwise: bool = False

    def require_photos(self, labels: epath.Path, layout: str) -> None:
        """Refuses a take whose first or last image is missing, naming its label file and the expected layout."""
        for photo in (self.photos[0], self.photos[-1]):
            require(photo.exists(), f"{labels}: its image {photo} is missing. {layout}.")
