"""The checkpoints of pyskl and MMAction2 as stored models."""

import collections
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import PyTree
from ml_collections import ConfigDict

from hpejax import skeletons
from hpejax.errors import reading, require
from hpejax.formats.weights.pytorch import read_state_dict
from hpejax.store import Model
from hpejax.tasks.posec3d import data
from hpejax.tasks.posec3d.networks import Stream, make_spec, streams_of

_log = logging.getLogger(__name__)

# A checkpoint does not say how long its training clips were. These are about NTU's median and its longest.
_CLIP_LENGTHS: dict[str, Any] = {"clip_frames": 80, "longest_clip": 300, "fps": None, "test_split": ""}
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


def import_weights(config: ConfigDict, paths: Sequence[str]) -> Model:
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


def from_state_dicts(config: ConfigDict, files: Mapping[str, Mapping[str, np.ndarray]]) -> Model:
    """The model whose streams have these files' tensors. Their names and shapes tell the backbone and its depth."""
    streams = streams_of(config)
    require(len(files) == len(streams), "Give each stream `weights=` of its own.")
    first, tensors = next(iter(files.items()))
    heads = [len(tensor) for name, tensor in tensors.items() if name.startswith("cls_head.")]
    require(heads, f"{first}: it has no `cls_head`, so it is no checkpoint of pyskl or MMAction2.")
    classes = data.class_names(config.data) or list(map(str, range(heads[0])))
    require(len(classes) == heads[0], f"{first}: it has {heads[0]} classes, but {len(classes)} are named.")

    skeleton = data.with_published_limbs(skeletons.load(config.data.skeleton or "coco17"))
    spec, variables = make_spec(config, skeleton, classes) | _CLIP_LENGTHS, {}
    for stream, tensors in zip(streams, files.values(), strict=True):
        if stream in ("joints", "limbs"):
            spec["model"] |= _architecture(list(tensors))
    for stream, (path, tensors) in zip(streams, files.items(), strict=True):
        layout = jax.eval_shape(Stream.from_spec(spec, stream).init, jax.random.key(0))
        with reading(path, "a checkpoint"):
            variables[stream] = _filled(layout, tensors)
    volume = spec["volume"]
    _log.info(
        "%s: %d classes, from %d frames of %d pixels.",
        ", ".join(streams),
        len(classes),
        volume["frames"],
        volume["test_size"],
    )
    return Model("posec3d", spec, variables)


def _architecture(names: Sequence[str]) -> dict[str, Any]:
    plain = "backbone.conv1a.conv.weight" in names
    pattern = re.compile(
        r"backbone\.conv(\d)[a-z]\.conv\.weight" if plain else r"backbone\.layer(\d)\.\d+\.conv1\.conv\.weight"
    )
    blocks = collections.Counter(match[1] for match in map(pattern.fullmatch, names) if match)
    backbone = "c3d" if plain else "x3d" if "backbone.conv1_s.conv.weight" in names else "slowonly"
    return {"backbone": backbone, "blocks": [blocks[layer] for layer in sorted(blocks)]}


def _filled(layout: PyTree, tensors: Mapping[str, np.ndarray]) -> PyTree:
    unused, filled = {name for name in tensors if not name.endswith("num_batches_tracked")}, {}
    for path, expected in traverse_util.flatten_dict(layout).items():
        _, top, *modules, leaf = path
        name = ".".join([_RENAMED.get(top, top), *modules, *["conv"] * (expected.ndim == 5), _LEAVES[leaf]])
        require(name in unused, f"it has no {name}, which the config's network needs. {_WHICH_CONFIG}")
        unused.remove(name)
        tensor = tensors[name]
        filled[path] = np.moveaxis(tensor, (0, 1), (-1, -2)) if tensor.ndim > 1 else tensor
        require(filled[path].shape == expected.shape, f"its {name} does not fit the config's network. {_WHICH_CONFIG}")
    require(not unused, f"the config's network has no place for its {min(unused, default='')}. {_WHICH_CONFIG}")
    return traverse_util.unflatten_dict(filled)
