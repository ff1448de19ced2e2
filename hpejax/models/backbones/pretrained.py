"""Pretrained backbones, from a file or the Hugging Face Hub."""

from collections.abc import Mapping

import numpy as np
from flax import traverse_util
from jaxtyping import PyTree

from hpejax.errors import reading, require
from hpejax.formats.weights.hub import read_tensors
from hpejax.models.backbones import dinov2_weights, resnet_weights
from hpejax.models.backbones.spec import BackboneSpec


def load_pretrained(weights: str, spec: BackboneSpec, size: tuple[int, int]) -> tuple[BackboneSpec, PyTree]:
    """The spec as the file that `weights` names has it, and that backbone's variables.

    The file is a ResNet of timm or torchvision, or a DINOv2 of Transformers. If the spec names the same kind of
    backbone, its `blocks` may leave out the last layers of a ResNet or the last blocks of a ViT.
    """
    tensors = {name: np.asarray(tensor, np.float32) for name, tensor in read_tensors(weights).items()}
    with reading(weights, "a backbone"):
        return from_tensors(spec, tensors, size)


def from_tensors(
    spec: BackboneSpec, tensors: Mapping[str, np.ndarray], size: tuple[int, int]
) -> tuple[BackboneSpec, PyTree]:
    """`load_pretrained` for a state dict that is in memory. `size` is the images' height and width."""
    if "layer1.0.conv1.weight" in tensors:
        found, arrays = resnet_weights.convert(spec, tensors)
    else:
        require("encoder.layer.0.layer_scale1.lambda1" in tensors, "it is neither a timm ResNet nor DINOv2.")
        found, arrays = dinov2_weights.convert(spec, tensors, size)
    return found, traverse_util.unflatten_dict(arrays, sep="/")
