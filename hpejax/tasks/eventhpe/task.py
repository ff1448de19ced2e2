"""EventHPE's training: FlowNet, then ShapeNet."""

import functools
import logging
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from ml_collections import ConfigDict

from hpejax import datasets
from hpejax.body.loading import load_as
from hpejax.config import steps_for
from hpejax.datasets import mmhpsd
from hpejax.errors import require
from hpejax.optimizers import make_optimizer
from hpejax.protocols import Report, Stage
from hpejax.skeletons.body_trees import SMPL
from hpejax.store import Model
from hpejax.tasks.eventhpe import data, scoring
from hpejax.tasks.eventhpe.flow_stage import Crops, flow_loss
from hpejax.tasks.eventhpe.networks import Networks
from hpejax.tasks.eventhpe.shape_stage import Clips, shape_loss

_log = logging.getLogger(__name__)

_SMALLEST_SIDE = 16


class EventHPETask:
    def __init__(self, config: ConfigDict, start: Model | None) -> None:
        self._config, self._stored = config, start.variables if start else {}
        from_recording = data.kind_of(config.data.train) == "recording"
        self._spec = spec = _make_spec(config, start, from_recording)
        self._networks, self._body = Networks.from_spec(spec), load_as(SMPL, config.body)
        require(0 <= config.flow_share <= 1, "`config.flow_share` must be from 0 to 1.")
        require(config.flow_share or start, "`config.flow_share=0` needs a trained FlowNet as `config.init_from`.")
        require(not 0 < config.augment.crop < _SMALLEST_SIDE, "`config.augment.crop` must be 0, or 16 or more.")
        for section in (config.flow_optimizer, config.optimizer):
            make_optimizer(section, 1)  # A mistyped key is refused before anything is rendered.

        self._scored_bodies = scoring.Bodies.of(self._body, config.data.start, config.data.start_body)
        self._train, self._test = data.load(config.data, self._body, spec["events"])
        if "shape" not in self._stored:
            spec["events"]["step_seconds"] = self._train.step_seconds
        if from_recording:
            _log.info("A recording has no poses, so only FlowNet is trained, on %d pairs.", len(self._train.pairs))
        self.schedule = self._schedule(1.0 if from_recording else config.flow_share)
        self.fingerprint = datasets.fingerprint([np.array(self._train.fingerprint), self._body.joints, self._stored])

    def initialize(self, key: PRNGKeyArray) -> Model:
        fresh = [name for name in self.schedule if name not in self._stored]
        variables = {name: self._networks.init(name, jax.random.fold_in(key, name == "shape")) for name in fresh}
        return Model("eventhpe", self._spec, self._stored | variables)

    def stage(self, name: str, model: Model) -> Stage:
        config, networks, steps = self._config, self._networks, self.schedule[name]
        if name == "flow":
            crops = Crops(self._train.pairs, config.augment.crop, networks.polarity)
            loss = functools.partial(flow_loss, networks, config)
            return Stage(name, crops, loss, make_optimizer(config.flow_optimizer, steps))
        assert self._train.clips
        count = self._body.mesh.weights.shape[1]
        body = self._body.select_vertices(np.arange(0, count, max(count // (config.loss.vertices or count), 1)))
        clips = Clips(self._train.clips, networks, model.variables)
        loss = functools.partial(shape_loss, networks, config, body, prepared=clips.are_prepared)
        return Stage(name, clips, loss, make_optimizer(config.optimizer, steps))

    def evaluate(self, model: Model) -> Report:
        return scoring.report(self._networks, model.variables, self._scored_bodies, self._test)

    def _schedule(self, flow_share: float) -> dict[str, int]:
        """The stages share `steps`, or `epochs` over their own examples. One with no share is left out."""
        config, shares = self._config, {"flow": flow_share, "shape": 1 - flow_share}
        if config.epochs:
            counts = {"flow": len(self._train.pairs), "shape": len(self._train.clips or ())}
            steps = {name: steps_for(config, shares[name] * counts[name]) for name in shares}
        else:
            steps = {"flow": round(config.steps * flow_share), "shape": config.steps - round(config.steps * flow_share)}
        return {name: max(count, 1) for name, count in steps.items() if shares[name]}


def _make_spec(config: ConfigDict, start: Model | None, from_recording: bool) -> dict[str, Any]:
    """What a stored model says of its networks and their inputs. A starting model's replace the config's."""
    spec = {section: config[section].to_dict() for section in ("events", "flow", "shape", "model")}
    if start:
        _log.info("Starting from %s: its networks and event frames replace the config's.", config.init_from)
        spec |= {name: start.spec[name] for name in start.variables}
        kept = start.spec["events"] if "shape" in start.variables else ("bins", "polarity")
        spec["events"] |= {key: start.spec["events"][key] for key in kept}
    require(spec["events"]["size"] >= _SMALLEST_SIDE, f"`config.events.size` must be {_SMALLEST_SIDE} or more.")
    if from_recording and not (start and "shape" in start.variables):
        spec["events"]["size"] = 0  # FlowNet alone takes the sensor's own pixels.
    test = {"subjects": list(config.data.eval_subjects), "clips": config.data.eval_clips}
    return spec | {"body": config.body, "focal_per_side": mmhpsd.FOCAL / mmhpsd.SIDE, "test": test}


make_task = EventHPETask
