"""CanonPose's training: `morph` (optional), `lift`, and `refilm` (optional)."""

import functools
import logging
import math

import jax
import numpy as np
from jaxtyping import Int, PRNGKeyArray
from ml_collections import ConfigDict

from hpejax import datasets
from hpejax.config import steps_for
from hpejax.errors import require
from hpejax.optimizers import make_optimizer
from hpejax.protocols import Report, Stage, Task
from hpejax.runtime import devices
from hpejax.store import Model
from hpejax.tasks.canonpose import data
from hpejax.tasks.canonpose.consistency import ConsistencyLoss, MultiViewBatch
from hpejax.tasks.canonpose.frame import settle_frame
from hpejax.tasks.canonpose.morphing import morphing_examples, morphing_loss
from hpejax.tasks.canonpose.networks import Networks
from hpejax.tasks.canonpose.predictor import LiftingPredictor
from hpejax.tasks.canonpose.refilming import RefilmingLoss, reconstruct
from hpejax.tasks.canonpose.simulation import SimulationTask
from hpejax.tasks.canonpose.spec import CanonPoseSpec, make_spec

_log = logging.getLogger(__name__)


class CanonPoseTask:
    """A `Task` that learns from 2D keypoints in several views, with no 3D ground truth."""

    def __init__(self, config: ConfigDict, start: Model[CanonPoseSpec] | None) -> None:
        self._start = start
        if start:
            _log.info("Fine-tuning %s: its network and joints replace `config.model`.", config.init_from)
        self._train, digest = data.training_poses(config.data, start.spec.skeleton if start else None)
        skeleton = self._train.skeleton
        self._eval = data.evaluation_poses(config.data, skeleton)
        morphs = data.morphs(config.data)
        self._pairs = morphing_examples(data.morphing_poses(config.data, skeleton)) if morphs else None

        self._spec = make_spec(config, skeleton, start.spec if start else None, morphs=morphs)
        self._networks = Networks.from_spec(self._spec)
        self._consistency = ConsistencyLoss(self._networks, **config.loss)
        settings = {key: value for key, value in config.refilm.items() if key != "share"}
        self._refilming = RefilmingLoss(self._networks, **settings)
        self.schedule = _schedule(config, len(self._train), len(self._pairs or ()))
        self._optimizers = {name: make_optimizer(config.optimizer, steps) for name, steps in self.schedule.items()}
        detections = np.array(digest) if digest else (self._train.keypoints, self._rigs())
        self.fingerprint = datasets.fingerprint(
            [
                # Synthetic data is made anew on each launch, with rounding that depends on the device.
                detections if config.data.train else None,
                self._pairs and self._pairs.arrays,
                np.array(repr(skeleton)),
                start and start.variables,
            ]
        )

    def initialize(self, key: PRNGKeyArray) -> Model[CanonPoseSpec]:
        variables = self._networks.init(key) | (self._start.variables if self._start else {})
        return Model("canonpose", self._spec, variables)

    def stage(self, name: str, model: Model[CanonPoseSpec]) -> Stage:
        networks = self._networks
        optimizer = self._optimizers[name]
        if name == "morph" and self._pairs and networks.morpher:
            return Stage("morpher", self._pairs, functools.partial(morphing_loss, networks.morpher), optimizer)
        morph = functools.partial(jax.jit(networks.morph), model.variables)
        keypoints = devices.map_rows(morph, self._train.keypoints, per_device=4096)
        if name == "lift":
            examples = datasets.Rows(MultiViewBatch._make((keypoints, self._rigs())))
            finish = functools.partial(settle_frame, networks, keypoints=keypoints)
            return Stage("lifter", examples, self._consistency, optimizer, finish)
        _log.info("Fusing the views of each instant, to make pseudo-labels.")
        examples = datasets.Rows(reconstruct(networks, model.variables, keypoints))
        return Stage("lifter", examples, self._refilming, optimizer)

    def evaluate(self, model: Model[CanonPoseSpec]) -> Report:
        predictor = LiftingPredictor(model)
        if self._eval is not None:
            return predictor.score(self._eval)
        _log.info("No `config.data.eval`: reporting how well the views of the training data agree.")
        return predictor.score(self._train).on_training_data()

    def _rigs(self) -> Int[np.ndarray, " N"] | None:
        """Rigs numbered from 0, as `MultiViewBatch` takes them."""
        if self._train.rig is None or not self._train.static.any():
            return None
        return np.where(self._train.static, np.unique(self._train.rig, return_inverse=True)[1], -1)


def _schedule(config: ConfigDict, instants: int, morphing_pairs: int) -> dict[str, int]:
    """Shares divide `steps`. With `epochs`, the morpher and the lifter each pass over their data that often."""
    require(0 <= config.refilm.share < 1, "`config.refilm.share` must be at least 0 and under 1.")
    require(0 < config.morph.share < 1, "`config.morph.share` must be between 0 and 1.")
    if config.steps:
        morph = math.ceil(config.morph.share * config.steps) if morphing_pairs else 0
        lifter = config.steps - morph
    else:
        morph, lifter = (steps_for(config, rows) for rows in (morphing_pairs, instants))
    require(lifter > 0, "`config.steps` leaves no step for the lifter. Raise it.")
    refilm = int(config.refilm.share * lifter)
    return {name: steps for name, steps in (("morph", morph), ("lift", lifter - refilm), ("refilm", refilm)) if steps}


def make_task(config: ConfigDict, start: Model | None) -> Task:
    """The task that a config describes, starting from a stored model if one is given."""
    task = SimulationTask if config.simulate else CanonPoseTask
    return task(config, start.typed(CanonPoseSpec) if start else None)
