"""The host's share of the transform: a square of fixed size around each person, which the device then crops from."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Num
from PIL import Image

from hpejax.datasets import stacked
from hpejax.datasets.people import People
from hpejax.models.backbones import MEAN_COLOR
from hpejax.structures import Boxes
from hpejax.tasks.deeppose.spec import CONTEXT

_ROUNDING = 1e-4  # Of a canvas pixel. One that ends on the photo's edge counts as inside.


class Canvas(NamedTuple):
    """The surroundings of a person, on the host or on the device.

    Attributes:
        box: their bounding box in the photo, as centre x, centre y, width and height.
        keypoints: the ground truth, if any, in the canvas's pixels.
    """

    pixels: Num[Any, "*batch S S 3"]
    box: Float[Any, "*batch 4"]
    keypoints: Float[Any, "*batch J 2"] | None = None

    @property
    def box_side(self) -> float:
        """The longer side of the box, in the canvas's pixels."""
        return self.pixels.shape[-2] / CONTEXT

    @property
    def middle(self) -> float:
        return (self.pixels.shape[-2] - 1) / 2

    @property
    def zoom(self) -> Float[Any, "*batch 1"]:
        return self.box_side / self.box[..., 2:].max(axis=-1, keepdims=True)

    def from_photo(self, points: Float[Any, "*batch J 2"]) -> Float[Any, "*batch J 2"]:
        return (points - self.box[..., None, :2]) * self.zoom[..., None] + self.middle

    def to_photo(self, points: Float[Any, "*batch J 2"]) -> Float[Any, "*batch J 2"]:
        return (points - self.middle) / self.zoom[..., None] + self.box[..., None, :2]


def cut(photo: Image.Image, bounding_box: Boxes, side: int) -> Canvas:
    """The canvas of one bounding box: resampled without aliasing, and in the mean colour beyond the photo."""
    box = bounding_box.center_size.astype(np.float32)
    step = CONTEXT * float(box[2:].max()) / side
    corner = box[:2].astype(float) + 0.5 - step * side / 2  # Pillow counts from the edge of the first pixel.
    first = np.clip(np.ceil(-corner / step - _ROUNDING), 0, side).astype(int)
    end = np.clip(np.floor((photo.size - corner) / step + _ROUNDING), 0, side).astype(int)
    canvas = Image.new("RGB", (side, side), MEAN_COLOR)
    if (end > first).all():
        region = np.clip(corner + step * np.stack([first, end]), 0, photo.size).ravel().tolist()
        canvas.paste(photo.resize((end - first).tolist(), Image.Resampling.BILINEAR, region), first.tolist())
    return Canvas(np.asarray(canvas), box)


def cut_on_device(image: Num[Array, "H W 3"], box: Float[Array, "4"], side: int) -> Canvas:
    """`cut` for an image that is a JAX array already, and a box as centre and size."""
    zoom = side / CONTEXT / box[2:].max()
    fill = np.array(MEAN_COLOR, np.float32)
    shift = side / 2 - zoom * (box[1::-1] + 0.5)
    pixels = jax.image.scale_and_translate(image - fill, (side, side, 3), (0, 1), jnp.full(2, zoom), shift, "linear")
    return Canvas(pixels + fill, box)


@dataclasses.dataclass(frozen=True)
class Canvases:
    """Labelled people as examples. A photo is read when it is needed, so a data set may be of any size."""

    people: People
    side: int

    def __len__(self) -> int:
        return len(self.people)

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"] | None = None) -> Canvas:
        canvases = stacked([cut(self.people.photo(row), self.people.boxes[row], self.side) for row in rows])
        return canvases._replace(keypoints=canvases.from_photo(self.people.keypoints[rows]))
