"""MaQ's training: one network, in one stage."""

import functools
import logging

import numpy as np
from jaxtyping import PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import datasets
from hpejax.body.loading import load_as
from hpejax.config import steps_for
from hpejax.errors import import_extra, require
from hpejax.models.backbones import load_pretrained
from hpejax.optimizers import make_tuning_optimizer
from hpejax.protocols import Report, Stage
from hpejax.skeletons.body_trees import SMPLX
from hpejax.store import Model
from hpejax.tasks.maq import data
from hpejax.tasks.maq.networks import Network
from hpejax.tasks.maq.objective import track_loss
from hpejax.tasks.maq.predictor import MotionPredictor
from hpejax.tasks.maq.smpl_protocol import SmplProtocol

_log = logging.getLogger(__name__)


class MaQTask:
    def __init__(self, config: ConfigDict, start: Model | None) -> None:
        make_tuning_optimizer(config, config.backbone, 1)  # A mistyped key is refused before anything is rendered.
        import_extra("motmetrics", "evaluation")  # Or the run would fail only when it is scored.
        require(0 <= config.threshold <= 1, "`config.threshold` must be from 0 to 1.")
        require(0 < config.iou <= 1, "`config.iou` must be above 0 and at most 1.")
        self._config, self._start, self._body = config, start, load_as(SMPLX, config.body)
        spec = {key: start.spec[key] if start else config[key].to_dict() for key in ("video", "backbone", "model")}
        spec["model"] = spec["model"] | {"dtype": config.model.dtype}
        self._pretrained: PyTree = {}
        if start:
            _log.info("Starting from %s: its network and frames replace the config's.", config.init_from)
        elif config.backbone.weights:
            spec["backbone"], self._pretrained = load_pretrained(spec["backbone"], config.video.size[::-1])
        test = {"subjects": list(config.data.eval_subjects), "clips": config.data.eval_clips, "smpl": config.data.smpl}
        to_smpl, regressor = test["protocol"] = [config.data.smplx_to_smpl, config.data.joint_regressor]
        self._spec = spec | {"body": config.body, "threshold": config.threshold, "test": test}
        self._network = Network.from_spec(self._spec)

        self._data = data.load(config.data, self._body, spec["video"])
        self._protocol = SmplProtocol.read(to_smpl, regressor, self._body, self._data.tests[""])
        self.schedule = {"queries": steps_for(config, len(self._data.train))}
        starting = start.variables if start else self._pretrained
        self.fingerprint = datasets.fingerprint([np.array(self._data.fingerprint), self._body.joints, starting])

    def initialize(self, key: PRNGKeyArray) -> Model:
        if self._start:
            return Model("maq", self._spec, self._start.variables)
        variables = self._network.init(key)
        for collection, arrays in self._pretrained.items():
            variables[collection]["backbone"] = arrays
        return Model("maq", self._spec, {"queries": variables})

    def stage(self, name: str, model: Model) -> Stage:
        loss = functools.partial(track_loss, self._network, self._config, self._body.select_vertices(()))
        optimizer = make_tuning_optimizer(self._config, self._spec["backbone"], self.schedule[name])
        return Stage(name, self._data.train, loss, optimizer)

    def evaluate(self, model: Model) -> Report:
        return MotionPredictor(model).score(self._data.tests, self._body, self._protocol, iou=self._config.iou)


make_task = MaQTask
