"""Frames of the network's size, with their camera and their labels."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, Num
from PIL import Image

from hpejax.datasets import stacked
from hpejax.models.backbones import MEAN_COLOR
from hpejax.models.motion_queries import COEFFICIENTS
from hpejax.structures import Camera

_DEFAULT_FOCAL_PER_SIDE = 1.15  # A field of view of 47 degrees along the longer side.


class Intrinsics(NamedTuple):
    """A pinhole camera's focal length and principal point, in pixels."""

    focal: Float[Any, "*batch"]
    center: Float[Any, "*batch 2"]


class BodyLabels(NamedTuple):
    """The ground truth of P people, in the camera's axes. What a data set does not say is NaN."""

    visible: Bool[Any, "*batch P"]
    boxes: Float[Any, "*batch P 4"]  # The whole body's bounding box as corners, clipped to the image.
    joints: Float[Any, "*batch P 55 3"]
    pose: Float[Any, "*batch P 55 3"]
    shape: Float[Any, "*batch P 10"]
    expression: Float[Any, "*batch P 10"]

    @classmethod
    def unknown(cls, frames: int, people: int) -> "BodyLabels":
        """Nobody is visible, and every number is NaN."""
        shapes = (4,), (55, 3), (55, 3), (COEFFICIENTS,), (COEFFICIENTS,)
        numbers = (np.full((frames, people, *shape), np.nan, np.float32) for shape in shapes)
        return cls(np.zeros((frames, people), bool), *numbers)

    def padded(self, people: int) -> "BodyLabels":
        """For T frames, with more people who are never visible."""
        return jax.tree.map(lambda x: np.pad(x, [(0, 0), (0, people - x.shape[1]), *[(0, 0)] * (x.ndim - 2)]), self)


class VideoClip(NamedTuple):
    """Each field has an axis of frames."""

    images: Num[Any, "*batch T H W 3"]
    intrinsics: Intrinsics
    labels: BodyLabels | None = None


class LabelledVideo(NamedTuple):
    """A labelled video. `clip` gives the frames with these numbers. In 3DPW, `mesh` gives a person's in a frame."""

    frames: int
    people: int
    fps: float
    clip: Callable[[Int[np.ndarray, " T"]], VideoClip]
    mesh: Callable[[int, int], Float[np.ndarray, "V 3"]] | None = None


class Letterbox(NamedTuple):
    """How a picture lies in the network's frame: network pixel = scale * picture pixel + shift."""

    scale: float
    shift: Float[np.ndarray, "2"]

    def intrinsics(self, intrinsics: Intrinsics) -> Intrinsics:
        """The picture's intrinsics in the network's pixels."""
        return Intrinsics(np.float32(self.scale * intrinsics.focal), self.apply(intrinsics.center).astype(np.float32))

    def apply(self, points: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 2"]:
        """From the picture's pixels to the network's."""
        return self.scale * points + self.shift

    def invert(self, points: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 2"]:
        """From the network's pixels to the picture's."""
        return (points - self.shift) / self.scale


def default_camera(size: tuple[int, int]) -> Camera:
    """The camera assumed for a picture of this width and height whose intrinsics are not known."""
    return Camera(size, _DEFAULT_FOCAL_PER_SIDE * max(size))


def letterboxed(picture: Image.Image, size: tuple[int, int]) -> tuple[Num[np.ndarray, "H W 3"], Letterbox]:
    """The whole picture, in the middle of a frame of this width and height."""
    scale = min(np.divide(size, picture.size))
    inner = np.maximum(np.floor(scale * np.array(picture.size) + 1e-6), 1).astype(int)
    corner = (size - inner) // 2
    frame = Image.new("RGB", size, MEAN_COLOR)
    right, bottom = np.minimum(inner / scale, picture.size).tolist()
    frame.paste(picture.resize(inner.tolist(), Image.Resampling.BILINEAR, (0, 0, right, bottom)), corner.tolist())
    return np.asarray(frame), Letterbox(float(scale), corner + (scale - 1) / 2)


@dataclasses.dataclass(frozen=True)
class Mixture:
    """Clips from several sources, each drawn by its weight. Within a source every stretch is as likely."""

    sources: Sequence[Sequence[LabelledVideo]]
    weights: Sequence[float]
    frames: int

    def __len__(self) -> int:
        return sum(-(-take.frames // self.frames) for takes in self.sources for take in takes)

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"]) -> VideoClip:
        return stacked([self._clip(np.random.default_rng(seed)) for seed in seeds])

    def _clip(self, random: np.random.Generator) -> VideoClip:
        source = random.choice(len(self.sources), p=np.divide(self.weights, sum(self.weights)))
        ends = self._ends[source]
        take = self.sources[source][np.searchsorted(ends, random.integers(ends[-1]), side="right")]
        start = random.integers(max(take.frames - self.frames, 0) + 1)
        clip = take.clip(np.minimum(start + np.arange(self.frames), take.frames - 1))
        assert clip.labels
        return clip._replace(labels=clip.labels.padded(self._most_people))

    @functools.cached_property
    def _ends(self) -> list[Int[np.ndarray, " N"]]:
        return [np.cumsum([take.frames for take in takes]) for takes in self.sources]

    @functools.cached_property
    def _most_people(self) -> int:
        return max(1, *(take.people for takes in self.sources for take in takes))
