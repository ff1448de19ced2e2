"""Bounding boxes."""

import dataclasses
from typing import Any, Self

import numpy as np
from jaxtyping import Float

PERSON_MARGIN = 1.25  # From a person's extent to their bounding box.
PERSON_MIN_ASPECT = 0.5  # Its shorter side, as a share of its longer one.


@dataclasses.dataclass(frozen=True, eq=False)
class Boxes:
    """Upright bounding boxes in pixels, over any leading axes. Pixel centres are at integers.

    Attributes:
        corners: left, top, right and bottom.
    """

    corners: Float[np.ndarray, "*batch 4"]

    @classmethod
    def from_center_size(cls, boxes: Float[np.ndarray, "*batch 4"]) -> Self:
        center, size = np.split(np.asarray(boxes), 2, axis=-1)
        return cls(np.concatenate([center - size / 2, center + size / 2], axis=-1))

    @classmethod
    def from_corner_size(cls, boxes: Float[np.ndarray, "*batch 4"]) -> Self:
        """From left, top, width and height, as COCO and MOTChallenge write them."""
        corner, size = np.split(np.asarray(boxes), 2, axis=-1)
        return cls(np.concatenate([corner, corner + size], axis=-1))

    @classmethod
    def around(cls, points: Float[np.ndarray, "*batch P 2"]) -> Self:
        """The tightest boxes. Points that are NaN are left out."""
        return cls(np.concatenate([np.fmin.reduce(points, axis=-2), np.fmax.reduce(points, axis=-2)], axis=-1))

    @classmethod
    def of_image(cls, size: tuple[float, float]) -> Self:
        """The whole of an image of this width and height."""
        return cls(np.array([0, 0, *size], np.float32) - 0.5)

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.corners[index])

    @property
    def center(self) -> Float[np.ndarray, "*batch 2"]:
        return (self.corners[..., :2] + self.corners[..., 2:]) / 2

    @property
    def size(self) -> Float[np.ndarray, "*batch 2"]:
        """Width and height."""
        return self.corners[..., 2:] - self.corners[..., :2]

    @property
    def center_size(self) -> Float[np.ndarray, "*batch 4"]:
        return np.concatenate([self.center, self.size], axis=-1)

    def padded(self, margin: float, min_aspect: float = 0.0) -> Self:
        """`margin` times as large, with the shorter side at least `min_aspect` times the longer."""
        size = margin * self.size
        return self.from_center_size(np.concatenate([self.center, np.maximum(size, min_aspect * size[..., ::-1])], -1))

    def grown(self, share: float) -> Self:
        """With this share of its longer side added all around each."""
        return type(self)(self.corners + share * self.size.max(axis=-1, keepdims=True) * np.array([-1, -1, 1, 1]))

    def iou(self, other: Self) -> Float[np.ndarray, "N M"]:
        """The intersection over union of each of these N boxes with each of the other M."""
        first = np.maximum(self.corners[:, None, :2], other.corners[:, :2])
        last = np.minimum(self.corners[:, None, 2:], other.corners[:, 2:])
        intersection = np.prod(np.maximum(last - first, 0), axis=-1)
        own, others = (np.prod(np.maximum(boxes.size, 0), axis=-1) for boxes in (self, other))
        return intersection / np.maximum(own[:, None] + others - intersection, 1e-9)
