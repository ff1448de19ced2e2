"""A backbone's architecture, and the module that it describes."""

import dataclasses
from typing import Annotated, Literal

import numpy as np
from flax import linen as nn
from msgspec import Meta

from hpejax.errors import UserError, require
from hpejax.models.alexnet import AlexNet
from hpejax.models.resnet import ResNet
from hpejax.models.vit import ViT
from hpejax.specs import Count, Depth, DepthOrZero, Positive

_MIN_ALEXNET_SIDE = 57  # Pixels. With fewer, its last pooling has no cell left.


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
    name = spec.name
    width = spec.width
    blocks = spec.blocks
    if name == "resnet":
        return ResNet(blocks, spec.bottleneck, width)
    if name == "alexnet":
        require(min(size) >= _MIN_ALEXNET_SIDE, f"AlexNet needs {_MIN_ALEXNET_SIDE} pixels a side or more.")
        return AlexNet(width)
    if name in ("vit", "hybrid"):
        patch = spec.patch
        require(name == "vit" or not patch % 2, "`config.backbone.patch` of a hybrid must be even.")
        require(patch > 0 and not np.mod(size, patch).any(), f"The ViT needs sides that divide by {patch}, not {size}.")
        require(0 <= spec.frozen <= sum(blocks), f"`config.backbone.frozen` must be from 0 to {sum(blocks)}.")
        return ViT(sum(blocks), round(ViT.width * width), patch, spec.frozen, stem=name == "hybrid")
    raise UserError(f"No backbone is named {name}. Choose from: resnet, vit, hybrid, alexnet.")


def is_frozen(spec: BackboneSpec, module: str) -> bool:
    """Whether training leaves this submodule or parameter of the backbone as it is."""
    if spec.name not in ("vit", "hybrid") or not spec.frozen or module == "norm":
        return False
    return not module.startswith("block") or int(module.removeprefix("block")) < spec.frozen
