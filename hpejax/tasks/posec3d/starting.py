"""Starting from stored models: fine-tuning on other classes, and joining two single-path networks into RGBPose."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from flax import traverse_util
from jaxtyping import PyTree
from ml_collections import ConfigDict

from hpejax import store
from hpejax.errors import require
from hpejax.skeletons import Skeleton
from hpejax.store import Model
from hpejax.tasks.posec3d.networks import networks_of, streams_of
from hpejax.tasks.posec3d.spec import PoseConv3DSpec, PoseNetworkSpec, RgbNetworkSpec

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class StartingModels:
    """The models of `init_from` and `init_rgb_from`, and the streams to train."""

    pose: Model[PoseConv3DSpec] | None
    rgb: Model[PoseConv3DSpec] | None
    streams: tuple[str, ...]

    @classmethod
    def of(cls, config: ConfigDict, model: Model[Any] | None) -> Self:
        """`model` is that of `init_from`."""
        model = model.typed(PoseConv3DSpec) if model else None
        streams = streams_of(config)
        rgb = store.load_start(config.init_rgb_from, config.method, "`config.init_rgb_from`")
        rgb = rgb.typed(PoseConv3DSpec) if rgb else None
        if streams != ("rgbpose",) or (model and "rgbpose" in model.variables):
            require(not rgb, "`config.init_rgb_from` joins two single-path models, with `config.streams=rgbpose`.")
            if model:
                _log.info("Fine-tuning %s: its streams, networks and joints replace the config's.", config.init_from)
            return cls(model, model, model.spec.streams if model else streams)
        rgb = rgb or (model if model and "rgb" in model.variables else None)
        require(
            not model or "joints" in model.variables, f"`config.init_from={config.init_from}` has no joints stream."
        )
        require(not rgb or "rgb" in rgb.variables, f"`config.init_rgb_from={config.init_rgb_from}` has no rgb stream.")
        return cls(model, rgb, streams)

    @property
    def skeleton(self) -> Skeleton | None:
        return self.pose.spec.skeleton if self.pose else None

    def networks(self, config: ConfigDict) -> tuple[PoseNetworkSpec, RgbNetworkSpec]:
        """The config's networks, with the sizes of the stored ones."""
        pose, rgb = networks_of(config)
        if self.pose:
            pose = dataclasses.replace(self.pose.spec.model, dropout=pose.dropout, dtype=pose.dtype)
        if self.rgb:
            stored = self.rgb.spec.rgb
            rgb = dataclasses.replace(rgb, blocks=stored.blocks, width=stored.width)
            if "rgbpose" in self.rgb.variables:
                rgb = dataclasses.replace(rgb, from_pose=stored.from_pose, to_pose=stored.to_pose)
        return pose, rgb

    def variables(self, stream: str, fresh: PyTree, classes: Sequence[str]) -> PyTree:
        """The stored weights where there are any. A head is kept only for the same classes."""
        sources: list[tuple[Model[PoseConv3DSpec] | None, str, dict[str, str]]] = [(self.pose, stream, {})]
        if stream == "rgbpose":
            sources += [
                (self.pose, "joints", {"backbone": "pose_path", "fc_cls": "fc_pose"}),
                (self.rgb, "rgb", {"backbone": "rgb_path", "fc_cls": "fc_rgb"}),
            ]
        flat = traverse_util.flatten_dict(fresh)
        for model, network, renamed in reversed(sources):
            if model is None or network not in model.variables:
                continue
            for (collection, top, *rest), value in traverse_util.flatten_dict(model.variables[network]).items():
                if not top.startswith("fc_") or model.spec.classes == tuple(classes):
                    path = (collection, renamed.get(top, top), *rest)
                    # The channels that a lateral connection adds start with no effect.
                    padding = [(0, new - old) for new, old in zip(flat[path].shape, value.shape, strict=True)]
                    flat[path] = np.pad(value, padding)
        return traverse_util.unflatten_dict(flat)
