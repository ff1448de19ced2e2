"""People's bounding boxes at any size, from DETR."""

import re
from collections.abc import Mapping
from typing import NamedTuple, cast

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, PyTree, UInt8
from PIL import Image

from hpejax.errors import UserError, reading
from hpejax.formats.weights import hub
from hpejax.models.backbones import BackboneSpec, resnet_weights, standardized
from hpejax.models.detr import Detr
from hpejax.runtime import caches
from hpejax.structures import Boxes

NAME = "facebook/detr-resnet-50"
_RELEASE = hub.Release(
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81"
)
_BACKBONE = "model.backbone.conv_encoder.model."
_PERSON = 1  # COCO's category.
# A picture is stretched to the nearest of these widths and heights, as each of them has to be compiled.
_SIZES = np.array([(736, 416), (608, 480), (480, 608), (416, 736)])


class Found(NamedTuple):
    """Boxes, and the probability that each holds a person."""

    boxes: Boxes
    scores: Float[np.ndarray, " P"]


class BoxFinder:
    """DETR with its weights."""

    def __init__(self, module: Detr, variables: PyTree) -> None:
        self.module = module
        self.variables = jax.device_put(variables)
        self._find = jax.jit(self._people)

    def __call__(self, image: UInt8[np.ndarray, "H W 3"]) -> Found:
        size = np.array(image.shape[1::-1])
        nearest = _SIZES[np.abs(np.diff(np.log(_SIZES / size))).argmin()]
        resized = Image.fromarray(image).resize(nearest.tolist(), Image.Resampling.BILINEAR)
        scores, boxes = jax.device_get(self._find(self.variables, np.asarray(resized)))
        return Found(Boxes.from_center_size(boxes * np.tile(size, 2) - (0.5, 0.5, 0, 0)), scores)

    def _people(self, variables: PyTree, image: UInt8[Array, "H W 3"]) -> tuple[Array, Array]:
        logits, boxes = cast(tuple[Array, Array], self.module.apply(variables, standardized(image)[None]))
        return jax.nn.softmax(logits[0])[:, _PERSON], boxes[0]


def load() -> BoxFinder:
    """From the cache's `weights` folder if the user has put it there, or else from the hub."""
    given = caches.folder() / "weights" / "detr-resnet-50" / hub.WEIGHTS
    try:
        tensors = hub.read_tensors(str(given) if given.exists() else NAME, _RELEASE)
    except hub.NotFetchedError as error:
        raise UserError(
            f"People are found by {NAME}, which the Hugging Face hub did not give. Check the connection; or download "
            f"that model's {hub.WEIGHTS} elsewhere, and save it as {given}."
        ) from error
    with reading(NAME, "DETR"):
        return BoxFinder(Detr(), convert(tensors))


def convert(tensors: Mapping[str, np.ndarray]) -> PyTree:
    """The variables of `models.Detr`, from the state dict that Transformers saves."""
    backbone = {key.removeprefix(_BACKBONE): tensor for key, tensor in tensors.items() if key.startswith(_BACKBONE)}
    arrays = resnet_weights.convert(BackboneSpec("resnet", 1, Detr.blocks), backbone)[1]
    arrays = {path.replace("/", "/backbone/", 1): array for path, array in arrays.items()}
    for key, tensor in tensors.items():
        layer, _, kind = re.sub(r"^model\.(decoder\.(?=layernorm))?|\.layers\.", "", key).rpartition(".")
        if layer == "query_position_embeddings":
            arrays["params/queries"] = tensor
        elif not key.startswith(_BACKBONE):
            leaf = "bias" if kind == "bias" else "scale" if tensor.ndim == 1 else "kernel"
            arrays[f"params/{layer.replace('.', '/')}/{leaf}"] = tensor.reshape(tensor.shape[:2]).T
    return traverse_util.unflatten_dict(arrays, sep="/")
