"""The weights of timm's and torchvision's ResNets, under the names of `models.ResNet`."""

import collections
import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from hpejax.errors import require
from hpejax.models.backbones.spec import BackboneSpec

_STEM_CHANNELS = 64  # At a `width` of 1.


def convert(spec: BackboneSpec, tensors: Mapping[str, np.ndarray]) -> tuple[BackboneSpec, dict[str, np.ndarray]]:
    """The spec that the tensors have, and the variables by their paths. A ResNet's `spec` limits the layers."""
    require(tensors["conv1.weight"].shape[1:] == (3, 7, 7), "only ResNets that start with one 7 x 7 layer are read.")
    arrays = {}
    blocks = collections.Counter[int]()
    for name, kernel in tensors.items():
        match = re.fullmatch(r"((?:layer(\d)\.\d+\.)?)(conv\d|downsample\.0)\.weight", name)
        if not match:
            continue
        layer = int(match[2] or 0)
        if spec.name == "resnet" and layer > len(spec.blocks):
            continue
        blocks[layer] += match[3] == "conv1"
        path = (match[1] + match[3].removesuffix(".0")).replace(".", "/")
        norm = match[1] + match[3].replace("conv", "bn").replace(".0", ".1")
        arrays[f"params/{path}/kernel"] = kernel.transpose(2, 3, 1, 0)
        arrays[f"params/{path}/bn/scale"] = tensors[f"{norm}.weight"]
        arrays[f"params/{path}/bn/bias"] = tensors[f"{norm}.bias"]
        arrays |= {f"batch_stats/{path}/bn/{key}": tensors[f"{norm}.running_{key}"] for key in ("mean", "var")}
    found = dataclasses.replace(
        spec,
        name="resnet",
        width=len(tensors["conv1.weight"]) / _STEM_CHANNELS,
        blocks=tuple(blocks[layer] for layer in sorted(blocks) if layer),
        bottleneck="layer1.0.conv3.weight" in tensors,
    )
    return found, arrays
