"""A camera with all that it saw, as the steps of matching pass it on."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from hpejax.multiview.bearings import Bearings
from hpejax.multiview.lenses import CameraPrior
from hpejax.skeletons import Skeleton
from hpejax.structures import CameraRig
from hpejax.tracking.tracks import resample


class Flip(NamedTuple):
    """A fault of a whole recording, which applying it again undoes."""

    x: bool = False
    y: bool = False
    sides: bool = False

    def then(self, other: "Flip") -> "Flip":
        return Flip(*(one != two for one, two in zip(self, other, strict=True)))

    @property
    def signs(self) -> Int[np.ndarray, " 2"]:
        return np.where(self[:2], -1, 1)

    def matrix(self, about: Float[np.ndarray, " 2"]) -> Float[np.ndarray, "3 3"]:
        """What `apply` does to homogeneous pixels."""
        return np.r_[np.c_[np.diag(self.signs), about * (1 - self.signs)], [[0, 0, 1]]]

    def apply(
        self, keypoints: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton, about: Float[np.ndarray, " 2"]
    ) -> Float[np.ndarray, "*batch J 3"]:
        flipped = keypoints[..., skeleton.mirror, :] if self.sides else keypoints.copy()
        if self.x or self.y:
            flipped[..., :2] = (about + self.signs * (flipped[..., :2] - about)) * (flipped[..., 2:] > 0)
        return flipped


MIRRORED = Flip(x=True, sides=True)  # In a mirror image a detector also takes left for right.
EXCHANGED = Flip(sides=True)
Y_UP = Flip(y=True)


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """One camera's `Tracks` of the joints that are used for matching.

    Attributes:
        number: its place among the inputs.
        camera, prior: of this one camera.
        shapes: the lifter's, as `Bearings.of` takes them.
        time: each frame's seconds on the scene's clock. Until it is synchronised, that is its own.
        flip: what has been undone, about the prior's principal point.
        doubt: a warning about how it was matched.
    """

    number: int
    camera: CameraRig
    prior: CameraPrior
    skeleton: Skeleton
    keypoints: Float[np.ndarray, "T K J 3"]
    shapes: Float[np.ndarray, "T K J 3"]
    track: Int[np.ndarray, "T K"]
    time: Float[np.ndarray, " T"]
    flip: Flip = Flip()  # noqa: RUF009
    doubt: str = ""

    @property
    def name(self) -> str:
        return self.camera.names[0]

    @property
    def period(self) -> float:
        """The mean seconds from one frame to the next."""
        return float(np.ptp(self.time)) / max(len(self.time) - 1, 1) or 1.0

    @property
    def seconds_in_view(self) -> float:
        return self.period * np.count_nonzero((self.track >= 0).any(axis=1))

    @property
    def sways(self) -> bool:
        return bool(self.prior.sways[0])

    @property
    def is_placed(self) -> bool:
        """Whether its extrinsics were given."""
        return not self.prior.std[0, :6].any()

    def delayed(self, seconds: float | Float[np.ndarray, " T"]) -> Self:
        return dataclasses.replace(self, time=self.time + seconds)

    def flipped(self, flip: Flip) -> Self:
        shapes = self.shapes[..., self.skeleton.mirror, :] if flip.sides else self.shapes
        depth = -1 if sum(flip) % 2 else 1  # A lifter never gives a mirror image of a body, but reverses its depth.
        return dataclasses.replace(
            self,
            keypoints=flip.apply(self.keypoints, self.skeleton, self.prior.lens[0, 1:3]),
            shapes=shapes * np.array([*flip.signs, depth], np.float32),
            flip=self.flip.then(flip),
        )

    def bearings(self) -> Bearings:
        """Of every frame and slot."""
        return Bearings.of(self.camera, self.keypoints[:, :, None], self.shapes[:, :, None]).at(*np.s_[:, :, 0])

    def rows_at(self, times: Float[np.ndarray, " N"]) -> tuple[Float[np.ndarray, " N"], Int[np.ndarray, "N K"]]:
        """The fractional frame at each time, and the tracks that are in view both before and after it."""
        rows = np.round(np.interp(times, self.time, np.arange(len(self.time))), 4)
        is_recorded = (times >= self.time[0] - self.period / 2) & (times <= self.time[-1] + self.period / 2)
        before, after = self.track[np.floor(rows).astype(int)], self.track[np.ceil(rows).astype(int)]
        return rows, np.where((before == after) & is_recorded[:, None], before, -1)


class Sample(NamedTuple):
    """What V cameras saw at N instants, in K slots."""

    keypoints: Float[np.ndarray, "N K V J 3"]
    shapes: Float[np.ndarray, "N K V J 3"]
    track: Int[np.ndarray, "N K V"]

    @classmethod
    def of(cls, views: Sequence[View], times: Float[np.ndarray, " N"]) -> Self:
        shape = (len(times), max(view.track.shape[1] for view in views), len(views))
        keypoints, shapes = np.zeros((2, *shape, len(views[0].skeleton), 3), np.float32)
        tracks = np.full(shape, -1)
        for index, view in enumerate(views):
            rows, track = view.rows_at(times)
            slots = np.s_[:, : track.shape[1], index]
            keypoints[slots] = resample(view.keypoints, rows) * (track >= 0)[..., None, None]
            shapes[slots] = view.shapes[np.round(rows).astype(int)]
            tracks[slots] = track
        return cls(keypoints, shapes, tracks)

    def bearings(self, views: Sequence[View]) -> Bearings:
        return Bearings.of(rig_of(views), self.keypoints, self.shapes)


def rig_of(views: Sequence[View]) -> CameraRig:
    return CameraRig.concatenate([view.camera for view in views])


def with_rig(views: Sequence[View], rig: CameraRig) -> list[View]:
    return [dataclasses.replace(view, camera=rig.select([index])) for index, view in enumerate(views)]


def instants(views: Sequence[View], period: float) -> Float[np.ndarray, " N"]:
    """The multiples of a period in which any of the cameras records."""
    first = min(view.time[0] for view in views)
    last = max(view.time[-1] for view in views)
    return period * np.arange(np.ceil(first / period - 0.5), last / period + 0.5)


def shows_anybody(views: Sequence[View], times: Float[np.ndarray, " N"]) -> Bool[np.ndarray, " N"]:
    return np.any([(view.rows_at(times)[1] >= 0).any(axis=1) for view in views], axis=0)


def evenly(values: np.ndarray, count: int) -> np.ndarray:
    """At most so many of them, from the first to the last."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)]
