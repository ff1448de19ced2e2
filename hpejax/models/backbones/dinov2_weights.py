"""The weights of the DINOv2 of Transformers, under the names of `models.ViT`."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from hpejax.errors import require
from hpejax.models.backbones.spec import BackboneSpec
from hpejax.models.vit import ViT

_PROJECTION = "embeddings.patch_embeddings.projection"
_BLOCK_LAYERS = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "out": "attention.output.dense",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
}


def convert(
    spec: BackboneSpec, tensors: Mapping[str, np.ndarray], size: tuple[int, int]
) -> tuple[BackboneSpec, dict[str, np.ndarray]]:
    """The spec that the tensors have, and the variables by their paths. A ViT's `spec` limits the blocks.

    The position embedding is resampled for images of `size`, their height and width.
    """
    require("embeddings.register_tokens" not in tensors, "DINOv2 with registers is not read. Take the plain one.")
    table = tensors["embeddings.position_embeddings"][0]
    width, _, _, patch = tensors[f"{_PROJECTION}.weight"].shape
    side = math.isqrt(len(table) - 1)
    rows, columns = (_bicubic(side, pixels // patch) for pixels in size)
    arrays = {
        "positions": columns @ (rows @ table[1:].reshape(side, -1)).reshape(-1, side, width),
        "summary": tensors["embeddings.cls_token"].ravel() + table[0],
    }
    depth = sum(name.endswith("layer_scale1.lambda1") for name in tensors)
    if spec.name == "vit":
        depth = min(depth, sum(spec.blocks))
    arrays |= convert_layers(tensors, depth, norms=("norm1", "norm2"))
    for index in range(depth):
        arrays |= {f"block{index}/gain{k}": tensors[f"encoder.layer.{index}.layer_scale{k}.lambda1"] for k in (1, 2)}
    found = dataclasses.replace(spec, name="vit", width=width / ViT.width, blocks=(depth,), patch=patch)
    return found, {f"params/{name}": array for name, array in arrays.items()}


def convert_layers(tensors: Mapping[str, np.ndarray], depth: int, *, norms: tuple[str, str]) -> dict[str, np.ndarray]:
    """The dense layers and norms that the ViTs of Transformers share. `norms` names the two of a block."""
    layers = {"embedding": _PROJECTION, "norm": "layernorm"}
    in_a_block = _BLOCK_LAYERS | {"norm1": norms[0], "norm2": norms[1]}
    for index in range(depth):
        layers |= {f"block{index}/{path}": f"encoder.layer.{index}.{source}" for path, source in in_a_block.items()}
    arrays = {}
    for path, source in layers.items():
        weight = tensors[f"{source}.weight"]
        if weight.ndim == 4:
            weight = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
        arrays[f"{path}/kernel" if weight.ndim > 1 else f"{path}/scale"] = weight.T
        arrays[f"{path}/bias"] = tensors[f"{source}.bias"]
    return arrays


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's resampling, whose cubic has a = -0.75 where that of `jax.image.resize` has -0.5."""
    positions = (np.arange(new)[:, None] + 0.5) * old / max(new, 1) - 0.5
    taps = np.floor(positions) + np.arange(-1, 3)
    d = np.abs(positions - taps)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1).astype(int)]).astype(np.float32)
