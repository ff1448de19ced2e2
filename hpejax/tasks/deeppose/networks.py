"""The networks of a stored DeepPose model, and the pure function that runs them in turn."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from hpejax import ops
from hpejax.errors import require
from hpejax.models import DenseHead, HeatmapHead, Regressor
from hpejax.models.backbones import make_backbone, standardized
from hpejax.models.initializing import initial_variables
from hpejax.models.realnvp import RealNVP
from hpejax.runtime.devices import dtype_of
from hpejax.skeletons import Skeleton
from hpejax.tasks.deeppose.canvases import CONTEXT, Canvas

# As shares of the box's longer side.
USUAL_DIAMETER = 0.3
_MIN_DIAMETER = 0.12  # A torso seen end on would leave a crop of a few pixels.
_HALF_CONFIDENT_SCALE = 0.03

_DIAGONALS = (("left_shoulder", "right_hip"), ("right_shoulder", "left_hip"))


def diagonals(skeleton: Skeleton) -> list[list[int]]:
    return [[*map(skeleton.joints.index, ends)] for ends in _DIAGONALS if set(ends) <= set(skeleton.joints)]


def diameter(keypoints: Float[Any, "*batch J 2"], skeleton: Skeleton) -> Float[Array, "*batch"]:
    """From the left shoulder to the right hip; else the other diagonal; else NaN."""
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
        stretch: the first crop is the box itself. Otherwise it is the square round the box.
        sigma: the side of a later crop, in diameters.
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
    def from_spec(cls, spec: Mapping[str, Any]) -> Self:
        crop, cascade, model = spec["crop"], spec["cascade"], spec["model"]
        require(cascade["stages"] > 0 and cascade["sigma"] > 0, "`config.cascade.stages` and .sigma must be positive.")
        require(min(crop["size"], cascade["size"]) >= 16, "`config.crop.size` and cascade.size must be 16 or more.")
        require(1 <= crop["detail"] <= 2, "`config.crop.detail` must be from 1 to 2.")
        require(model["head"] in ("dense", "heatmap"), f"`config.model.head` is dense or heatmap, not {model['head']}.")
        require(min(model["hidden"], default=1) > 0, "`config.model.hidden` takes widths such as 512,512.")
        require(model["channels"] >= 2 * (model["head"] == "heatmap"), "`config.model.channels` is too small.")
        require(0 <= model["dropout"] < 1, "`config.model.dropout` must be 0 or more, and under 1.")
        skeleton, dtype = Skeleton.from_json(spec["skeleton"]), dtype_of(model)
        sizes = {f"stage{n + 1}": cascade["size"] if n else crop["size"] for n in range(cascade["stages"])}

        def network(size: int) -> Regressor:
            head = (
                DenseHead(len(skeleton), tuple(model["hidden"]), model["dropout"], model["channels"])
                if model["head"] == "dense"
                else HeatmapHead(len(skeleton), model["channels"])
            )
            backbone = make_backbone(spec["backbone"], (size, size)).clone(dtype=dtype)
            return Regressor(backbone, head, RealNVP() if model["rle"] else None)

        networks = {name: network(size) for name, size in sizes.items()}
        side = CONTEXT * round(crop["detail"] * crop["size"])
        return cls(skeleton, networks, sizes, side, crop["stretch"], cascade["sigma"], model["flip_test"])

    def init(self, name: str, key: PRNGKeyArray) -> PyTree:
        size = self.sizes[name]
        return initial_variables(self.networks[name], key, (1, size, size, 3))

    def first_box(self, canvases: Canvas) -> Float[Array, "B 5"]:
        size = canvases.box[:, 2:] * canvases.zoom
        size = size if self.stretch else jnp.full(size.shape, canvases.box_side)
        return jnp.hstack([jnp.full(size.shape, canvases.middle), size, jnp.zeros((len(size), 1))])

    def crop_diameter(self, keypoints: Float[Any, "*batch J 2"]) -> Float[Array, "*batch"]:
        """`diameter` in a canvas, made safe to size a crop by."""
        side = self.canvas_side / CONTEXT
        measured = jnp.nan_to_num(diameter(keypoints, self.skeleton), nan=USUAL_DIAMETER * side)
        return jnp.maximum(measured, _MIN_DIAMETER * side)

    def crops(self, name: str, canvases: Canvas, boxes: Float[Array, "B K 5"]) -> Float[Array, "B*K S S 3"]:
        size = self.sizes[name]
        return ops.crop_boxes(standardized(canvases.pixels), boxes, size=(size, size)).reshape(-1, size, size, 3)

    def __call__(self, variables: PyTree, canvases: Canvas) -> Float[Array, "B stages J 3"]:
        """x and y in the photo's pixels, and a confidence, after each stage that has variables."""
        mirror = self.skeleton.mirror if self.flip_test and self.skeleton.mirror_pairs else None
        batch, joints, results = len(canvases.box), len(self.skeleton), []
        boxes = self.first_box(canvases)[:, None]
        for name in filter(variables.__contains__, self.networks):
            found: Any = self.networks[name].apply(variables[name], self.crops(name, canvases, boxes), mirror=mirror)
            position, scale = (x.reshape(batch, -1, joints, 2) for x in found[:2])
            points, scale = ops.from_box(position, boxes), scale * boxes[..., None, 2:4] / canvases.box_side
            # A later stage has a crop for each joint, and reads only that joint from it.
            own = slice(None), np.arange(joints) % boxes.shape[1], np.arange(joints)
            points, scale = points[own], scale[own].mean(axis=-1, keepdims=True)
            confidence = 1 / (1 + (scale / _HALF_CONFIDENT_SCALE) ** 2) if self.is_confident else jnp.ones_like(scale)
            results.append(jnp.concatenate([canvases.to_photo(points), confidence], axis=-1))
            side = jnp.broadcast_to(self.sigma * self.crop_diameter(points)[:, None, None], points.shape)
            boxes = jnp.concatenate([points, side, jnp.zeros_like(scale)], axis=-1)
        return jnp.stack(results, axis=1)

    @property
    def is_confident(self) -> bool:
        """Whether it has learned how far to trust each joint."""
        return self.networks["stage1"].density is not None
