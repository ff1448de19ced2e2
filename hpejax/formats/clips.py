"""Clips: any number of people through one camera, with no identities."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from hpejax import skeletons
from hpejax.errors import UserError, require
from hpejax.formats.keypoints.units import scale_to_pixels
from hpejax.formats.media.video import Frames
from hpejax.formats.sizes import Size
from hpejax.formats.timing import require_affordable
from hpejax.skeletons import Skeleton

MAX_PEOPLE = 10  # In one frame, as in pyskl.
MIN_EXTENT = 10  # Pixels. Keypoints that span less are most likely fractions of the image.

# Takes new keypoints and gives the array to hold in their place, which may lie on the disk.
Keep = Callable[[np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Clip:
    """T frames with P slots for people. An empty slot is all zeros, and people may change slots.

    Attributes:
        keypoints: x and y in pixels, and a confidence.
        label: the ground-truth class.
        image_size: the (width, height) in which the keypoints were found.
        first_frame: the number of its first frame in the recording.
        person: the track's id, for a clip that follows one person.
        time: each frame's seconds, if the frame rate varies.

    Example:
        >>> clip = Clip("wave", np.zeros((50, 1, 17, 3)), skeletons.load("coco17"), fps=25).cut(10, 30)
        >>> len(clip), clip.seconds_at(clip.first_frame), clip.fault()
        (20, 0.4, 'nobody is in it')
    """

    name: str
    keypoints: Float[np.ndarray, "T P J 3"]
    skeleton: Skeleton
    label: int | None = None
    image_size: tuple[float, float] | None = None
    first_frame: int = 0
    fps: float | None = None
    person: int | str | None = None
    video: Frames | None = None
    time: Float[np.ndarray, " T"] | None = None

    def __len__(self) -> int:
        return len(self.keypoints)

    def cut(self, start: int, stop: int) -> "Clip":
        """Its rows from `start` up to, not including, `stop`."""
        time = None if self.time is None else self.time[start:stop]
        first = self.first_frame + start
        return dataclasses.replace(self, keypoints=self.keypoints[start:stop], first_frame=first, time=time)

    def seconds_at(self, frame: int) -> float:
        """When this frame of the recording starts. The one after the clip's last is a mean interval later."""
        assert self.fps
        if self.time is None:
            return frame / self.fps
        row = min(frame - self.first_frame, len(self) - 1)
        return float(self.time[row]) + (frame - self.first_frame - row) / self.fps

    def in_pixels(self, size: Size, keep: Keep = np.asarray) -> "Clip":
        """With keypoints that are fractions scaled to an image of this size."""
        keypoints = np.array(self.keypoints, order="C")
        try:
            scale_to_pixels(keypoints.reshape(-1, *keypoints.shape[2:]), size)
        except UserError as error:
            raise UserError(f"clip {self.name}: {error}") from error
        return dataclasses.replace(self, keypoints=keep(keypoints), image_size=size)

    def with_skeleton(self, skeleton: Skeleton, keep: Keep = np.asarray) -> "Clip":
        """With another skeleton's joints, matched by name."""
        same = skeleton.joints == self.skeleton.joints
        keypoints = self.keypoints if same else keep(skeletons.map_keypoints(self.keypoints, self.skeleton, skeleton))
        return dataclasses.replace(self, keypoints=keypoints, skeleton=skeleton)

    def fault(self) -> str | None:
        """Why no action could be told from it, if that is so."""
        points = self.keypoints[self.keypoints[..., 2] > 0][:, :2]
        if not len(points):
            return "nobody is in it"
        return f"its keypoints span under {MIN_EXTENT} pixels" if np.ptp(points, axis=0).max() < MIN_EXTENT else None


def gather_people(
    keypoints: Float[np.ndarray, "M J 3"], frame: Int[np.ndarray, " M"], frames: int, most: int
) -> Float[np.ndarray, "T P J 3"]:
    """M detections sorted into so many `frames`. In a crowd, the `most` confident ones stay."""
    require_affordable(frames, len(frame))
    require(not len(frame) or 0 <= frame.min() <= frame.max() < frames, f"its frames are not from 0 to {frames - 1}.")
    order = np.lexsort([-keypoints[..., 2].sum(axis=-1), frame])
    keypoints = keypoints[order]
    frame = frame[order]
    slot = np.arange(len(frame)) - np.searchsorted(frame, frame)
    kept = slot < most
    people = np.zeros((frames, slot[kept].max(initial=0) + 1, *keypoints.shape[1:]), np.float32)
    people[frame[kept], slot[kept]] = keypoints[kept]
    return people
