"""The networks of a stored DeepPose model, and the pure function that runs them in turn."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from hpejax import ops
from hpejax.models import DenseHead, HeatmapHead, Regressor
from hpejax.models.backbones import make_backbone, standardized
from hpejax.models.initializing import initial_variables
from hpejax.models.realnvp import RealNVP
from hpejax.runtime.devices import dtype_of
from hpejax.skeletons import Skeleton
from hpejax.tasks.deeppose.canvases import Canvas
from hpejax.tasks.deeppose.spec import CONTEXT, DeepPoseSpec

# As shares of the bounding box's longer side.
TYPICAL_DIAMETER = 0.3
_MIN_DIAMETER = 0.12  # A torso seen end on would leave a crop of a few pixels.
_HALF_CONFIDENT_SCALE = 0.03  # The expected error at which a joint's confidence is one half.

_DIAGONALS = (("left_shoulder", "right_hip"), ("right_shoulder", "left_hip"))


def diagonals(skeleton: Skeleton) -> list[list[int]]:
    """The shoulder and the opposite hip of each diagonal of the torso that the skeleton has."""
    return [[*map(skeleton.joints.index, ends)] for ends in _DIAGONALS if set(ends) <= set(skeleton.joints)]


def diameter(keypoints: Float[Any, "*batch J 2"], skeleton: Skeleton) -> Float[Array, "*batch"]:
    """The torso diameter: from the left shoulder to the right hip; else the other diagonal; else NaN."""
    length = jnp.full(keypoints.shape[:-2], jnp.nan)
    for shoulder, hip in diagonals(skeleton):
        other = jnp.linalg.norm(keypoints[..., shoulder, :] - keypoints[..., hip, :], axis=-1)
        length = jnp.where(jnp.isnan(length), other, length)
    return length


@dataclasses.dataclass(frozen=True)
class Cascade:
    """A network for each stage, under the names `stage1`, `stage2` and so on.

    Attributes:
        sizes: the side of each stage's input.
        stretch: the first crop is the box itself. Otherwise it is the square around the box.
        sigma: the side of a later crop, in torso diameters.
        flip_test: average over each crop and its mirror image.
    """

    skeleton: Skeleton
    networks: dict[str, Regressor]
    sizes: dict[str, int]
    canvas_side: int
    stretch: bool
    sigma: float
    flip_test: bool

    @classmethod
    def from_spec(cls, spec: DeepPoseSpec) -> Self:
        """The networks that a spec describes, without variables."""
        model = spec.model
        joints = len(spec.skeleton)

        def network(size: int) -> Regressor:
            head = (
                DenseHead(joints, model.hidden, model.dropout, model.channels)
                if model.head == "dense"
                else HeatmapHead(joints, model.channels)
            )
            backbone = make_backbone(spec.backbone, (size, size)).clone(dtype=dtype_of(model.dtype))
            return Regressor(backbone, head, RealNVP() if model.rle else None)

        sizes = spec.cascade.input_sizes(spec.crop)
        return cls(
            skeleton=spec.skeleton,
            networks={name: network(size) for name, size in sizes.items()},
            sizes=sizes,
            canvas_side=spec.crop.canvas_side,
            stretch=spec.crop.stretch,
            sigma=spec.cascade.sigma,
            flip_test=model.flip_test,
        )

    def init(self, name: str, key: PRNGKeyArray) -> PyTree:
        """Fresh variables for one stage."""
        size = self.sizes[name]
        return initial_variables(self.networks[name], key, (1, size, size, 3))

    def first_box(self, canvases: Canvas) -> Float[Array, "B 5"]:
        """The first stage's crop of each canvas, as centre, size and rotation."""
        size = canvases.box[:, 2:] * canvases.zoom
        size = size if self.stretch else jnp.full(size.shape, canvases.box_side)
        return jnp.hstack([jnp.full(size.shape, canvases.middle), size, jnp.zeros((len(size), 1))])

    def crop_diameter(self, keypoints: Float[Any, "*batch J 2"]) -> Float[Array, "*batch"]:
        """`diameter` in a canvas, made safe to size a crop by."""
        side = self.canvas_side / CONTEXT
        measured = jnp.nan_to_num(diameter(keypoints, self.skeleton), nan=TYPICAL_DIAMETER * side)
        return jnp.maximum(measured, _MIN_DIAMETER * side)

    def crops(self, name: str, canvases: Canvas, boxes: Float[Array, "B K 5"]) -> Float[Array, "B*K S S 3"]:
        """A stage's inputs: K standardized crops of each canvas."""
        size = self.sizes[name]
        return ops.crop_boxes(standardized(canvases.pixels), boxes, size=(size, size)).reshape(-1, size, size, 3)

    def __call__(self, variables: PyTree, canvases: Canvas) -> Float[Array, "B stages J 3"]:
        """x and y in the photo's pixels, and a confidence, after each stage that has variables."""
        mirror = self.skeleton.mirror if self.flip_test and self.skeleton.mirror_pairs else None
        batch = len(canvases.box)
        joints = len(self.skeleton)
        results = []
        boxes = self.first_box(canvases)[:, None]
        for name in filter(variables.__contains__, self.networks):
            found: Any = self.networks[name].apply(variables[name], self.crops(name, canvases, boxes), mirror=mirror)
            position, scale = (x.reshape(batch, -1, joints, 2) for x in found[:2])
            points = ops.from_box(position, boxes)
            scale = scale * boxes[..., None, 2:4] / canvases.box_side
            # A later stage has a crop for each joint, and reads only that joint from it.
            own = slice(None), np.arange(joints) % boxes.shape[1], np.arange(joints)
            points = points[own]
            scale = scale[own].mean(axis=-1, keepdims=True)
            confidence = 1 / (1 + (scale / _HALF_CONFIDENT_SCALE) ** 2) if self.is_confident else jnp.ones_like(scale)
            results.append(jnp.concatenate([canvases.to_photo(points), confidence], axis=-1))
            side = jnp.broadcast_to(self.sigma * self.crop_diameter(points)[:, None, None], points.shape)
            boxes = jnp.concatenate([points, side, jnp.zeros_like(scale)], axis=-1)
        return jnp.stack(results, axis=1)

    @property
    def is_confident(self) -> bool:
        """Whether it has learned how far to trust each joint."""
        return self.networks["stage1"].density is not None
