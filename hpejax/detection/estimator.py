"""What the networks that find one person's keypoints in a crop have in common.

A region is a rotated box in the picture, as in `ops.crops`: centre x, centre y, width, height and angle.
"""

import abc
import functools
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int, PyTree, UInt8

from hpejax import ops
from hpejax.skeletons import Skeleton
from hpejax.structures import Boxes

# The parts whose colours tell people apart, each as the joints at its two ends.
_PARTS = (
    ("ear", "ear"),
    ("shoulder", "hip"),
    ("shoulder", "elbow"),
    ("elbow", "wrist"),
    ("hip", "knee"),
    ("knee", "ankle"),
)
_ALONG_A_PART = np.linspace(0.2, 0.8, 5)[:, None]
_NEIGHBORS = 4
_BOX_MARGIN = 0.04
_MAX_AT_ONCE = 8


class Estimate(NamedTuple):
    """One person in one picture.

    Attributes:
        keypoints: x and y in the picture's pixels, and a confidence.
        score: that somebody is there, from 0 to 1.
        region: the one that suits this pose best.
        colors: of a few body parts, as RGB from 0 to 1 and how well the part is seen.
    """

    keypoints: Float[np.ndarray, "J 3"]
    score: float
    region: Float[np.ndarray, " 5"]
    colors: Float[np.ndarray, "parts 4"]


class Picture(NamedTuple):
    """RGB on the device. Beyond its `size`, which is its width and height, the edges' pixels may go on."""

    pixels: UInt8[Array, "H W 3"]
    size: Int[np.ndarray, " 2"]

    @classmethod
    def of(cls, image: UInt8[np.ndarray, "H W 3"], *, padded: bool = False) -> Self:
        """`padded` is for photos, as every shape has to be compiled for."""
        spare = [(0, (1 << (side - 1).bit_length()) - side) for side in image.shape[:2]]
        pixels = np.pad(image, [*spare, (0, 0)], "edge") if padded else image
        return cls(jax.device_put(pixels), np.array(image.shape[1::-1]))

    def on_host(self) -> UInt8[np.ndarray, "H W 3"]:
        return np.asarray(self.pixels)[: self.size[1], : self.size[0]]


class View(NamedTuple):
    """Where to look for one person.

    Attributes:
        boxes: the corners of their bounding box, then of their nearest neighbours'. Spare rows are 0.
            None for somebody who is alone.
    """

    picture: Picture
    region: Float[np.ndarray, " 5"]
    boxes: Float[np.ndarray, "K 4"] | None = None

    @classmethod
    def among(cls, picture: Picture, region: np.ndarray, people: Boxes, row: int) -> Self:
        """For the person in one row of everybody's tight bounding boxes."""
        if len(people) == 1:
            return cls(picture, region)
        others = np.delete(np.arange(len(people)), row)
        nearest = others[np.argsort(np.linalg.norm(people.center[others] - people.center[row], axis=-1))[:_NEIGHBORS]]
        boxes = people.grown(_BOX_MARGIN).corners[[row, *nearest]]
        return cls(picture, region, np.pad(boxes, [(0, _NEIGHBORS - len(nearest)), (0, 0)]))


class Estimator(abc.ABC):
    """A network with its weights. Crops are made on the device, by a program of their own that compiles quickly.

    Attributes:
        digest: changes with the weights.
    """

    def __init__(self, module: nn.Module, variables: PyTree, skeleton: Skeleton, digest: str) -> None:
        self.module = module
        self.variables = jax.device_put(variables)
        self.skeleton = skeleton
        self.digest = digest
        self._crop = jax.jit(lambda view: (self.crop(view), view.region))
        self._estimate = jax.jit(self._packed)

    @abc.abstractmethod
    def crop(self, view: View) -> Float[Array, "h w 3"]:
        """The network's input, as RGB from 0 to 255."""

    @abc.abstractmethod
    def in_crop(self, variables: PyTree, crop: Float[Array, "h w 3"], region: Float[Array, " 5"]) -> tuple[Array, ...]:
        """The keypoints, score and region of an `Estimate`."""

    @abc.abstractmethod
    def regions_of(self, box: Boxes) -> Float[np.ndarray, "R 5"]:
        """Where to start for a person with this tight bounding box, the likeliest first."""

    def region_of(self, points: Float[np.ndarray, "J 2"]) -> Float[np.ndarray, " 5"]:
        """The one for a pose that is known roughly."""
        return self.regions_of(Boxes.around(points).grown(_BOX_MARGIN))[0]

    def proposals(self, image: UInt8[np.ndarray, "H W 3"]) -> Float[np.ndarray, "P 5"]:
        """The regions of the people that the network's own finder sees, if it has one."""
        return np.zeros((0, 5))

    def __call__(self, views: Iterable[View]) -> list[Estimate]:
        """The person in each view."""
        return list(_workers().map(self._in_view, views))

    def _in_view(self, view: View) -> Estimate:
        packed = np.asarray(self._estimate(self.variables, *self._crop(view)))
        keypoints, score, region, colors = np.split(packed, 3 * len(self.skeleton) + np.array([0, 1, 6]))
        return Estimate(keypoints.reshape(-1, 3), score.item(), region, colors.reshape(-1, 4))

    def _packed(self, variables: PyTree, crop: Float[Array, "h w 3"], region: Float[Array, " 5"]) -> Float[Array, " N"]:
        """The fields of an `Estimate` in one array, as each transfer takes time."""
        with jax.default_matmul_precision("highest"):  # An accelerator's default would move keypoints by pixels.
            keypoints, score, better = self.in_crop(variables, crop, region)
        return jnp.concatenate([x.ravel() for x in (keypoints, score, better, self._colors(crop, keypoints, region))])

    def _colors(self, crop: Array, keypoints: Array, region: Array) -> Float[Array, "parts 4"]:
        joints = self.skeleton.joints
        rows = [[[joints.index(f"{side}_{end}") for end in part] for side in ("left", "right")] for part in _PARTS]
        ends = keypoints[np.array(rows)]
        # From one side's joint to the other's, lines cross the head and the trunk, and miss the background.
        ends = ends.at[:2, :, 1].set(ends[:2, ::-1, 1])
        points = ends[:, :, :1, :2] + _ALONG_A_PART * (ends[:, :, 1:, :2] - ends[:, :, :1, :2])
        pixels = (ops.to_box(points.reshape(-1, 2), region) + 0.5) * np.array(crop.shape[1::-1])
        colors = ops.sample(crop, pixels).reshape(len(_PARTS), 2, -1, 3).mean(axis=2) / 255
        weights = ends[..., 2].min(axis=-1)[..., None] + 1e-6
        return jnp.concatenate([(colors * weights).sum(axis=1) / weights.sum(axis=1), weights.max(axis=1)], axis=-1)


@functools.cache
def _workers() -> ThreadPoolExecutor:
    """A CPU runs several crops side by side faster than it shares out the small layers of one."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_AT_ONCE))
