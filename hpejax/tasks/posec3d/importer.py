"""The checkpoints of pyskl and MMAction2 as stored models."""

import collections
import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import PyTree
from ml_collections import ConfigDict

from hpejax import skeletons
from hpejax.errors import require
from hpejax.formats.weights.pytorch import read_state_dict
from hpejax.store import Model
from hpejax.tasks.posec3d import data
from hpejax.tasks.posec3d.networks import Stream, make_spec, networks_of, streams_of
from hpejax.tasks.posec3d.spec import PoseConv3DSpec, PoseNetworkSpec

_log = logging.getLogger(__name__)

_LEAVES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}
_RENAMED = {
    "fc_cls": "cls_head.fc_cls",
    "fc_rgb": "cls_head.fc_rgb",
    "fc_pose": "cls_head.fc_pose",
    "rgb_path": "backbone.rgb_path",
    "pose_path": "backbone.pose_path",
    "pose_to_rgb1": "backbone.rgb_path.layer2_lateral",
    "pose_to_rgb2": "backbone.rgb_path.layer3_lateral",
    "rgb_to_pose1": "backbone.pose_path.layer1_lateral",
    "rgb_to_pose2": "backbone.pose_path.layer2_lateral",
}
_WHICH_CONFIG = (
    "Published weights take configs/posec3d.py:paper (with `config.streams=limbs` for limbs), :paper_rgbpose, "
    "or that with `config.streams=rgb` or joints for its single paths."
)


def import_weights(config: ConfigDict, paths: Sequence[str]) -> Model[PoseConv3DSpec]:
    """The model of these checkpoint files, one for each of the config's streams."""
    streams = streams_of(config)
    require(
        len(paths) == len(streams),
        f"Give `weights=` for each of the config's streams, in order: {', '.join(streams)}. {_WHICH_CONFIG}",
    )
    for stream, path in zip(streams, paths, strict=True):
        # COCO has as many limbs as joints, so only the name can tell the two networks apart.
        name = Path(path).name.lower()
        named = "limbs" if "limb" in name else "joints" if "joint" in name else stream
        require(
            {stream, named} != {"joints", "limbs"}, f"{path}: it is named for {named}. Give `config.streams={named}`."
        )
    return from_state_dicts(config, {path: read_state_dict(path) for path in paths})


def from_state_dicts(config: ConfigDict, files: Mapping[str, Mapping[str, np.ndarray]]) -> Model[PoseConv3DSpec]:
    """The model whose streams have these files' tensors. Their names and shapes tell the backbone and its depth."""
    streams = streams_of(config)
    require(len(files) == len(streams), "Give each stream `weights=` of its own.")
    first, tensors = next(iter(files.items()))
    heads = [len(tensor) for name, tensor in tensors.items() if name.startswith("cls_head.")]
    require(heads, f"{first}: it has no `cls_head`, so it is no checkpoint of pyskl or MMAction2.")
    classes = data.class_names(config.data) or list(map(str, range(heads[0])))
    require(len(classes) == heads[0], f"{first}: it has {heads[0]} classes, but {len(classes)} are named.")

    skeleton = data.with_published_limbs(skeletons.load(config.data.skeleton or "coco17"))
    pose, rgb = networks_of(config)
    for stream, tensors in zip(streams, files.values(), strict=True):
        if stream in ("joints", "limbs"):
            pose = _with_architecture(pose, list(tensors))
    spec = make_spec(config, skeleton, classes, networks=(pose, rgb))
    variables = {}
    for stream, (path, tensors) in zip(streams, files.items(), strict=True):
        layout = jax.eval_shape(Stream.from_spec(spec, stream).init, jax.random.key(0))
        variables[stream] = _filled(layout, tensors, path)
    volume = spec.volume
    _log.info(
        "%s: %d classes, from %d frames of %d pixels.",
        ", ".join(streams),
        len(classes),
        volume.frames,
        volume.test_size,
    )
    return Model("posec3d", spec, variables)


def _with_architecture(network: PoseNetworkSpec, names: Sequence[str]) -> PoseNetworkSpec:
    """With the backbone and the depth that these tensors' names tell."""
    block = r"backbone\.layer(\d)\.\d+\.conv1\.conv\.weight"
    if "backbone.conv1a.conv.weight" in names:
        network = dataclasses.replace(network, backbone="c3d")
        block = r"backbone\.conv(\d)[a-z]\.conv\.weight"
    elif "backbone.conv1_s.conv.weight" in names:
        network = dataclasses.replace(network, backbone="x3d")
    else:
        network = dataclasses.replace(network, backbone="slowonly")
    blocks = collections.Counter(match[1] for name in names if (match := re.fullmatch(block, name)))
    return dataclasses.replace(network, blocks=tuple(blocks[layer] for layer in sorted(blocks)))


def _filled(layout: PyTree, tensors: Mapping[str, np.ndarray], source: str) -> PyTree:
    """Variables of this layout. Every tensor must be used."""
    unused = {name for name in tensors if not name.endswith("num_batches_tracked")}
    filled = {}
    for path, expected in traverse_util.flatten_dict(layout).items():
        _, top, *modules, leaf = path
        if expected.ndim == 5:
            modules.append("conv")
        name = ".".join([_RENAMED.get(top, top), *modules, _LEAVES[leaf]])
        require(name in unused, f"{source}: it has no {name}, which the config's network needs. {_WHICH_CONFIG}")
        unused.remove(name)
        tensor = tensors[name]
        filled[path] = np.moveaxis(tensor, (0, 1), (-1, -2)) if tensor.ndim > 1 else tensor
        fits = filled[path].shape == expected.shape
        require(fits, f"{source}: its {name} does not fit the config's network. {_WHICH_CONFIG}")
    extra = min(unused, default="")
    require(not unused, f"{source}: the config's network has no layer for its {extra}. {_WHICH_CONFIG}")
    return traverse_util.unflatten_dict(filled)
