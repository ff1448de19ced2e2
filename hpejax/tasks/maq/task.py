"""MaQ's training: one network, in one stage."""

import dataclasses
import functools
import logging

import numpy as np
from jaxtyping import PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import datasets, specs
from hpejax.body.loading import load_as, stored_name
from hpejax.config import steps_for
from hpejax.datasets.motions import RenderedTestSpec
from hpejax.errors import import_extra, require
from hpejax.models.backbones import BackboneSpec, load_pretrained
from hpejax.optimizers import make_tuning_optimizer
from hpejax.protocols import Report, Stage
from hpejax.skeletons.body_trees import SMPLX
from hpejax.store import Model
from hpejax.tasks.maq import data
from hpejax.tasks.maq.networks import QueryNetwork
from hpejax.tasks.maq.objective import track_loss
from hpejax.tasks.maq.predictor import MotionPredictor
from hpejax.tasks.maq.smpl_protocol import SmplProtocol
from hpejax.tasks.maq.spec import DecoderSpec, MaQSpec, VideoSpec

_log = logging.getLogger(__name__)

_PATH_KEYS = ("body", "data.smpl", "data.smplx_to_smpl", "data.joint_regressor")


class MaQTask:
    """Trains MaQ as a config says, from scratch or from a stored model."""

    def __init__(self, config: ConfigDict, start: Model | None) -> None:
        import_extra("motmetrics", "evaluation")  # Or the run would fail only when it is scored.
        require(0 < config.iou <= 1, "`config.iou` must be above 0 and at most 1.")
        self._config = config
        self._start = start.typed(MaQSpec) if start else None
        self._body = load_as(SMPLX, config.body)
        self._spec = make_spec(config, self._start)
        make_tuning_optimizer(config, self._spec.backbone, 1)  # A mistyped key is refused before anything is rendered.
        self._pretrained: PyTree = {}
        if start:
            _log.info("Starting from %s: its network and frames replace the config's.", config.init_from)
        elif config.backbone.weights:
            width, height = self._spec.video.size
            backbone, self._pretrained = load_pretrained(config.backbone.weights, self._spec.backbone, (height, width))
            self._spec = dataclasses.replace(self._spec, backbone=backbone)
        self._network = QueryNetwork.from_spec(self._spec)

        self._data = data.load(config.data, self._body, self._spec.video)
        self._protocol = SmplProtocol.read(
            config.data.smplx_to_smpl, config.data.joint_regressor, self._body, self._data.tests[""]
        )
        self.schedule = {"queries": steps_for(config, len(self._data.train))}
        starting = start.variables if start else self._pretrained
        self.fingerprint = datasets.fingerprint([np.array(self._data.fingerprint), self._body.joints, starting])

    def initialize(self, key: PRNGKeyArray) -> Model[MaQSpec]:
        paths = {name: self._config[name] for name in _PATH_KEYS if self._config[name]}
        if self._start:
            return Model("maq", self._spec, self._start.variables, local_paths=paths)
        variables = self._network.init(key)
        for collection, arrays in self._pretrained.items():
            variables[collection]["backbone"] = arrays
        return Model("maq", self._spec, {"queries": variables}, local_paths=paths)

    def stage(self, name: str, model: Model) -> Stage:
        loss = functools.partial(track_loss, self._network, self._config, self._body.select_vertices(()))
        optimizer = make_tuning_optimizer(self._config, self._spec.backbone, self.schedule[name])
        return Stage(name, self._data.train, loss, optimizer)

    def evaluate(self, model: Model) -> Report:
        return MotionPredictor(model).score(self._data.tests, self._body, self._protocol, iou=self._config.iou)


def make_spec(config: ConfigDict, start: Model[MaQSpec] | None = None) -> MaQSpec:
    """The config's spec. A starting model's network and frames replace the config's, but for the dtype."""
    require(0 <= config.threshold <= 1, "`config.threshold` must be from 0 to 1.")
    if start:
        video = start.spec.video
        backbone = start.spec.backbone
        decoder = dataclasses.asdict(start.spec.model) | {"dtype": config.model.dtype}
    else:
        video = specs.from_config(VideoSpec, config.video.to_dict(), "video")
        backbone = specs.from_config(BackboneSpec, config.backbone.to_dict(), "backbone")
        decoder = config.model.to_dict()
    return MaQSpec(
        video=video,
        backbone=backbone,
        model=specs.from_config(DecoderSpec, decoder, "model"),
        body=stored_name(config.body),
        threshold=config.threshold,
        test=RenderedTestSpec.from_config(config.data),
    )


make_task = MaQTask
