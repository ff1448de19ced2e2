"""PoseConv3D's training: a stage for each stream."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import datasets
from hpejax.config import steps_for
from hpejax.datasets import stacked
from hpejax.errors import require
from hpejax.formats import Clip
from hpejax.optimizers import make_optimizer
from hpejax.protocols import Loss, Report, Stage
from hpejax.store import Model
from hpejax.tasks.posec3d import data
from hpejax.tasks.posec3d.networks import Stream, make_spec
from hpejax.tasks.posec3d.predictor import ActionPredictor
from hpejax.tasks.posec3d.sampling import Sampler, Samples, most_people
from hpejax.tasks.posec3d.spec import PoseConv3DSpec, needs_video
from hpejax.tasks.posec3d.starting import StartingModels

_log = logging.getLogger(__name__)


class PoseConv3DTask:
    """A stage of training for each stream. `model` is that of `config.init_from`."""

    def __init__(self, config: ConfigDict, model: Model[Any] | None) -> None:
        require(0 <= config.label_smoothing < 1, "`config.label_smoothing` must be at least 0 and under 1.")
        require(0 < config.augment.least_area <= 1, "`config.augment.least_area` must be above 0 and at most 1.")
        self._config = config
        self._start = start = StartingModels.of(config, model)
        networks = start.networks(config)
        train, self._test = data.load(config.data, start.skeleton, needs_video(start.streams))
        self._train, classes = train

        if config.data.twice_from:
            self._train += [clip for clip in self._train if (clip.label or 0) >= config.data.twice_from]

        rates = {clip.fps for clip in self._train}
        rate = rates.pop() if len(rates) == 1 else None
        self._spec = dataclasses.replace(
            make_spec(config, self._train[0].skeleton, classes, streams=start.streams, networks=networks),
            clip_frames=int(np.median([len(clip) for clip in self._train])),
            longest_clip=max(map(len, self._train)),
            fps=float(rate) if rate else None,
            test_split=config.data.eval_split,
        )
        self._streams = {name: Stream.from_spec(self._spec, name) for name in start.streams}
        for stream in self._streams.values():
            stream.check([*self._train, *self._test])
        self.schedule = _schedule(config, start.streams, len(self._train))
        self._optimizers = {name: make_optimizer(config.optimizer, steps) for name, steps in self.schedule.items()}
        self.fingerprint = datasets.fingerprint(
            [
                # Synthetic data is made anew on each launch, with rounding that depends on the device.
                [clip.keypoints for clip in self._train] if config.data.train else None,
                data.labels(self._train),
                np.array(repr((self._spec.skeleton.to_json(), classes))),
                [source and source.variables for source in (start.pose, start.rgb)],
            ]
        )

    def initialize(self, key: PRNGKeyArray) -> Model[PoseConv3DSpec]:
        variables = {
            name: self._start.variables(name, stream.init(jax.random.fold_in(key, index)), self._spec.classes)
            for index, (name, stream) in enumerate(self._streams.items())
        }
        return Model("posec3d", self._spec, variables)

    def stage(self, name: str, model: Model[PoseConv3DSpec]) -> Stage:
        stream = self._streams[name]
        least_area = self._config.augment.least_area

        def loss(variables: dict[str, PyTree], batch: tuple[Samples, Int[Array, " B"]], key: PRNGKeyArray) -> Loss:
            samples, labels = batch
            volume_key, dropout_key = jax.random.split(key)
            volumes = stream.volumes.for_training(volume_key, samples, stream.size, least_area)
            outputs, collections = stream.module.apply(
                variables[name], *volumes, train=True, rngs={"dropout": dropout_key}, mutable=["batch_stats"]
            )
            targets = optax.smooth_labels(jax.nn.one_hot(labels, len(self._spec.classes)), self._config.label_smoothing)
            heads = zip(stream.volumes.kinds, jax.tree.leaves(outputs), strict=True)
            terms = {kind: optax.softmax_cross_entropy(logits, targets).mean() for kind, logits in heads}
            return Loss(Loss.of(terms).total, terms if len(terms) > 1 else {}, collections)

        examples = _ClipExamples(self._train, stream.sampler(most_people(self._train)))
        return Stage(name, examples, loss, self._optimizers[name])

    def evaluate(self, model: Model[PoseConv3DSpec]) -> Report:
        if self._test:
            return ActionPredictor(model).score(self._test)
        _log.info(
            "No `config.data.eval`, `config.data.eval_split` or `config.data.holdout`: scoring on the training clips."
        )
        return ActionPredictor(model).score(self._train).on_training_data()


@dataclasses.dataclass(frozen=True)
class _ClipExamples:
    clips: Sequence[Clip]
    sampler: Sampler

    def __len__(self) -> int:
        return len(self.clips)

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"]) -> tuple[Samples, np.ndarray]:
        clips = [self.clips[row] for row in rows]
        samples = [self.sampler.for_training(*pair) for pair in zip(clips, seeds, strict=True)]
        return stacked(samples), data.labels(clips)


def _schedule(config: ConfigDict, streams: Sequence[str], clips: int) -> dict[str, int]:
    """The streams share `steps` equally. With `epochs`, each passes over the clips that often."""
    if config.epochs:
        return dict.fromkeys(streams, steps_for(config, clips))
    require(config.steps >= len(streams), "`config.steps` must leave a step for each stream. Raise it.")
    return {name: (config.steps + index) // len(streams) for index, name in enumerate(streams)}


make_task = PoseConv3DTask
