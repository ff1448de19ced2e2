"""The image backbones, by a config's `backbone` section, and their pretrained weights."""

import collections
import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from flax import linen as nn
from flax import traverse_util
from jaxtyping import Array, Float, Num, PyTree
from msgspec import Meta

from hpejax.errors import UserError, reading, require
from hpejax.formats.weights.hub import read_tensors
from hpejax.models.alexnet import AlexNet
from hpejax.models.resnet import ResNet
from hpejax.models.vit import ViT
from hpejax.specs import Count, Depth, DepthOrZero, Positive

MEAN_COLOR = (124, 116, 104)  # ImageNet's, which the pretrained weights expect.
_MEAN, _DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_SMALLEST_FOR_ALEXNET = 57

Tensors = Mapping[str, np.ndarray]

_VIT_LAYERS = {
    "norm1": "norm1",
    "norm2": "norm2",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "out": "attention.output.dense",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
}


def standardized(images: Num[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
    """RGB from 0 to 255 as the backbones take it."""
    return (images - _MEAN) / _DEVIATION


@dataclasses.dataclass(frozen=True)
class BackboneSpec:
    """An image backbone's architecture.

    Attributes:
        name: "hybrid" is a ViT with a convolutional stem.
        width: a multiple of that of ResNet-18, DINOv2-small or AlexNet.
        blocks: how many each layer of a ResNet has. A ViT has their sum.
        bottleneck: for a ResNet.
        patch, frozen: for a ViT, the side of a patch and the blocks that are not trained.
    """

    name: Literal["resnet", "vit", "hybrid", "alexnet"]
    width: Positive
    blocks: Annotated[tuple[Depth, ...], Meta(min_length=1, max_length=8)]
    bottleneck: bool = False
    patch: Count = 14
    frozen: DepthOrZero = 0


def make_backbone(spec: BackboneSpec, size: tuple[int, int]) -> nn.Module:
    """The backbone for images of this height and width."""
    name, width, blocks = spec.name, spec.width, spec.blocks
    if name == "resnet":
        return ResNet(blocks, spec.bottleneck, width)
    if name == "alexnet":
        require(min(size) >= _SMALLEST_FOR_ALEXNET, f"AlexNet needs {_SMALLEST_FOR_ALEXNET} pixels a side or more.")
        return AlexNet(width)
    if name in ("vit", "hybrid"):
        patch = spec.patch
        require(name == "vit" or not patch % 2, "`config.backbone.patch` of a hybrid must be even.")
        require(patch > 0 and not np.mod(size, patch).any(), f"The ViT needs sides that divide by {patch}, not {size}.")
        require(0 <= spec.frozen <= sum(blocks), f"`config.backbone.frozen` must be from 0 to {sum(blocks)}.")
        return ViT(sum(blocks), round(384 * width), patch, spec.frozen, stem=name == "hybrid")
    raise UserError(f"No backbone is named {name}. Choose from: resnet, vit, hybrid, alexnet.")


def load_pretrained(weights: str, spec: BackboneSpec, size: tuple[int, int]) -> tuple[BackboneSpec, PyTree]:
    """The spec as the file that `weights` names has it, and that backbone's variables.

    The file is a ResNet of timm or torchvision, or a DINOv2 of Transformers. If the spec names the same kind of
    backbone, its `blocks` may leave out the last layers of a ResNet or the last blocks of a ViT.
    """
    tensors = {name: np.asarray(tensor, np.float32) for name, tensor in read_tensors(weights).items()}
    with reading(weights, "a backbone"):
        return from_tensors(spec, tensors, size)


def from_tensors(spec: BackboneSpec, tensors: Tensors, size: tuple[int, int]) -> tuple[BackboneSpec, PyTree]:
    if "layer1.0.conv1.weight" in tensors:
        found, arrays = _resnet(tensors, len(spec.blocks) if spec.name == "resnet" else None)
    else:
        require("encoder.layer.0.layer_scale1.lambda1" in tensors, "it is neither a timm ResNet nor DINOv2.")
        found, arrays = _vit(tensors, sum(spec.blocks) if spec.name == "vit" else None, size)
    return dataclasses.replace(spec, **found), traverse_util.unflatten_dict(arrays, sep="/")


def is_frozen(spec: BackboneSpec, module: str) -> bool:
    """Whether training leaves this submodule or parameter of the backbone as it is."""
    if spec.name not in ("vit", "hybrid") or not spec.frozen or module == "norm":
        return False
    return not module.startswith("block") or int(module.removeprefix("block")) < spec.frozen


def _resnet(tensors: Tensors, layers: int | None) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    require(tensors["conv1.weight"].shape[1:] == (3, 7, 7), "only ResNets that start with one 7 x 7 layer are read.")
    arrays, blocks = {}, collections.Counter[int]()
    for name, kernel in tensors.items():
        match = re.fullmatch(r"((?:layer(\d)\.\d+\.)?)(conv\d|downsample\.0)\.weight", name)
        if not match or (layers and int(match[2] or 0) > layers):
            continue
        blocks[int(match[2] or 0)] += match[3] == "conv1"
        path = (match[1] + match[3].removesuffix(".0")).replace(".", "/")
        norm = match[1] + match[3].replace("conv", "bn").replace(".0", ".1")
        arrays[f"params/{path}/kernel"] = kernel.transpose(2, 3, 1, 0)
        arrays[f"params/{path}/bn/scale"] = tensors[f"{norm}.weight"]
        arrays[f"params/{path}/bn/bias"] = tensors[f"{norm}.bias"]
        arrays |= {f"batch_stats/{path}/bn/{key}": tensors[f"{norm}.running_{key}"] for key in ("mean", "var")}
    width, bottleneck = len(tensors["conv1.weight"]) / 64, "layer1.0.conv3.weight" in tensors
    counts = [blocks[layer] for layer in sorted(blocks) if layer]
    return {"name": "resnet", "width": width, "blocks": tuple(counts), "bottleneck": bottleneck}, arrays


def _vit(tensors: Tensors, most: int | None, size: tuple[int, int]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    require("embeddings.register_tokens" not in tensors, "DINOv2 with registers is not read. Take the plain one.")
    projection, table = "embeddings.patch_embeddings.projection", tensors["embeddings.position_embeddings"][0]
    (width, _, _, patch), side = tensors[f"{projection}.weight"].shape, math.isqrt(len(table) - 1)
    rows, columns = (_bicubic(side, pixels // patch) for pixels in size)
    arrays = {
        "embedding/kernel": tensors[f"{projection}.weight"].transpose(2, 3, 1, 0).reshape(-1, width),
        "embedding/bias": tensors[f"{projection}.bias"],
        "positions": columns @ (rows @ table[1:].reshape(side, -1)).reshape(-1, side, width),
        "summary": tensors["embeddings.cls_token"].ravel() + table[0],
    }
    depth = min(sum(name.endswith("layer_scale1.lambda1") for name in tensors), most or len(tensors))
    layers = {"norm": "layernorm"}
    for index in range(depth):
        layers |= {f"block{index}/{ours}": f"encoder.layer.{index}.{theirs}" for ours, theirs in _VIT_LAYERS.items()}
        arrays |= {f"block{index}/gain{k}": tensors[f"encoder.layer.{index}.layer_scale{k}.lambda1"] for k in (1, 2)}
    for ours, theirs in layers.items():
        weight = tensors[f"{theirs}.weight"]
        arrays[f"{ours}/kernel" if weight.ndim > 1 else f"{ours}/scale"] = weight.T
        arrays[f"{ours}/bias"] = tensors[f"{theirs}.bias"]
    found = {"name": "vit", "width": width / 384, "blocks": (depth,), "patch": patch}
    return found, {f"params/{name}": array for name, array in arrays.items()}


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's resampling, whose cubic has a = -0.75 where that of `jax.image.resize` has -0.5."""
    places = (np.arange(new)[:, None] + 0.5) * old / max(new, 1) - 0.5
    taps = np.floor(places) + np.arange(-1, 3)
    d = np.abs(places - taps)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1).astype(int)]).astype(np.float32)
