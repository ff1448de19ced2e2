"""EventHPE's training: FlowNet, then ShapeNet."""

import dataclasses
import functools
import logging

import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from ml_collections import ConfigDict

from hpejax import datasets, specs
from hpejax.body.loading import load_as, stored_name
from hpejax.config import steps_for
from hpejax.datasets import mmhpsd
from hpejax.datasets.motions import RenderedTestSpec
from hpejax.errors import require
from hpejax.optimizers import make_optimizer
from hpejax.protocols import Report, Stage
from hpejax.skeletons.body_trees import SMPL
from hpejax.store import Model
from hpejax.tasks.eventhpe import data, scoring
from hpejax.tasks.eventhpe.flow_stage import FlowCrops, flow_loss
from hpejax.tasks.eventhpe.networks import EventNetworks
from hpejax.tasks.eventhpe.shape_stage import ShapeClips, shape_loss
from hpejax.tasks.eventhpe.spec import ConvolutionSpec, EventHPESpec, EventsSpec, FlowNetSpec, ShapeNetSpec

_log = logging.getLogger(__name__)

_MIN_SIDE = 16  # FlowNet halves its input four times.


class EventHPETask:
    """Trains EventHPE as a config says, from scratch or from a stored model."""

    def __init__(self, config: ConfigDict, start: Model | None) -> None:
        self._config = config
        self._stored = start.variables if start else {}
        from_recording = data.kind_of(config.data.train) == "recording"
        spec = make_spec(config, start.typed(EventHPESpec) if start else None, from_recording=from_recording)
        if start:
            _log.info("Starting from %s: its networks and event frames replace the config's.", config.init_from)
        self._body = load_as(SMPL, config.body)
        require(0 <= config.flow_share <= 1, "`config.flow_share` must be from 0 to 1.")
        require(config.flow_share or start, "`config.flow_share=0` needs a trained FlowNet as `config.init_from`.")
        require(not 0 < config.augment.crop < _MIN_SIDE, "`config.augment.crop` must be 0, or 16 or more.")
        for section in (config.flow_optimizer, config.optimizer):
            make_optimizer(section, 1)  # A mistyped key is refused before anything is rendered.

        self._scored_bodies = scoring.ScoredBodies.of(self._body, config.data.start, config.data.start_body)
        self._train, self._test = data.load(config.data, self._body, spec.events)
        if "shape" not in self._stored:
            events = dataclasses.replace(spec.events, step_seconds=self._train.step_seconds)
            spec = dataclasses.replace(spec, events=events)
        self._spec = spec
        self._networks = EventNetworks.from_spec(spec)
        if from_recording:
            _log.info("A recording has no poses, so only FlowNet is trained, on %d pairs.", len(self._train.pairs))
        self.schedule = self._schedule(1.0 if from_recording else config.flow_share)
        self.fingerprint = datasets.fingerprint([np.array(self._train.fingerprint), self._body.joints, self._stored])

    def initialize(self, key: PRNGKeyArray) -> Model[EventHPESpec]:
        fresh = [name for name in self.schedule if name not in self._stored]
        variables = {name: self._networks.init(name, jax.random.fold_in(key, name == "shape")) for name in fresh}
        return Model("eventhpe", self._spec, self._stored | variables, local_paths={"body": self._config.body})

    def stage(self, name: str, model: Model) -> Stage:
        config = self._config
        networks = self._networks
        steps = self.schedule[name]
        if name == "flow":
            crops = FlowCrops(self._train.pairs, config.augment.crop, networks.polarity)
            loss = functools.partial(flow_loss, networks, config)
            return Stage(name, crops, loss, make_optimizer(config.flow_optimizer, steps))
        assert self._train.clips
        count = self._body.mesh.weights.shape[1]
        body = self._body.select_vertices(np.arange(0, count, max(count // (config.loss.vertices or count), 1)))
        clips = ShapeClips(self._train.clips, networks, model.variables)
        loss = functools.partial(shape_loss, networks, config, body, prepared=clips.are_prepared)
        return Stage(name, clips, loss, make_optimizer(config.optimizer, steps))

    def evaluate(self, model: Model) -> Report:
        return scoring.report(self._networks, model.variables, self._scored_bodies, self._test)

    def _schedule(self, flow_share: float) -> dict[str, int]:
        """The stages share `steps`, or `epochs` over their own examples. One with no share is left out."""
        config = self._config
        shares = {"flow": flow_share, "shape": 1 - flow_share}
        if config.epochs:
            counts = {"flow": len(self._train.pairs), "shape": len(self._train.clips or ())}
            steps = {name: steps_for(config, shares[name] * counts[name]) for name in shares}
        else:
            steps = {"flow": round(config.steps * flow_share), "shape": config.steps - round(config.steps * flow_share)}
        return {name: max(count, 1) for name, count in steps.items() if shares[name]}


def make_spec(
    config: ConfigDict, start: Model[EventHPESpec] | None = None, *, from_recording: bool = False
) -> EventHPESpec:
    """The config's spec. The networks that a starting model has, and their inputs, replace the config's."""
    if start and "shape" in start.variables:
        events = start.spec.events
        shape = start.spec.shape
    else:
        require(config.events.size >= _MIN_SIDE, f"`config.events.size` must be {_MIN_SIDE} or more.")
        events = specs.from_config(EventsSpec, config.events.to_dict(), "events")
        shape = specs.from_config(ShapeNetSpec, config.shape.to_dict(), "shape")
        if start:
            events = dataclasses.replace(events, bins=start.spec.events.bins, polarity=start.spec.events.polarity)
        if from_recording:
            events = dataclasses.replace(events, size=0)
    return EventHPESpec(
        events=events,
        flow=start.spec.flow if start else specs.from_config(FlowNetSpec, config.flow.to_dict(), "flow"),
        shape=shape,
        model=specs.from_config(ConvolutionSpec, config.model.to_dict(), "model"),
        body=stored_name(config.body),
        focal_per_side=mmhpsd.FOCAL / mmhpsd.SIDE,
        test=RenderedTestSpec.from_config(config.data),
    )


make_task = EventHPETask
