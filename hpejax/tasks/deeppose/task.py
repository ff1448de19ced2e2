"""DeepPose's training: the whole pose, then each refinement from the errors of the stage before."""

import dataclasses
import functools
import logging
import math
from typing import Any, get_args

import jax
import numpy as np
import scipy.stats
from flax import traverse_util
from jaxtyping import Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import datasets, skeletons, specs
from hpejax.config import steps_for
from hpejax.datasets.people import People
from hpejax.errors import require
from hpejax.models.backbones import BackboneSpec, load_pretrained, make_backbone
from hpejax.optimizers import make_tuning_optimizer
from hpejax.protocols import Report, Stage
from hpejax.skeletons import Skeleton
from hpejax.store import Model
from hpejax.tasks.deeppose import data, objective, scoring
from hpejax.tasks.deeppose.canvases import Canvases
from hpejax.tasks.deeppose.following import pose_score
from hpejax.tasks.deeppose.networks import Cascade
from hpejax.tasks.deeppose.predictor import KeypointPredictor
from hpejax.tasks.deeppose.spec import CONTEXT, CascadeSpec, CropSpec, DeepPoseSpec, Head, JointErrors, RegressorSpec

_log = logging.getLogger(__name__)

_RENDER_SCALE = 1.5  # A rendered picture's side, in sides of a bounding box on the canvas.
_MAX_VALIDATED = 1000  # People. More would slow the end of a stage, and fit its errors no better.
_MIN_ERRORS = 10  # A joint with fewer labels takes the errors of all joints together.


class DeepPoseTask:
    """A stage of training for each stage of the cascade. `start` is the model of `config.init_from`."""

    def __init__(self, config: ConfigDict, start: Model[Any] | None) -> None:
        require(0 < config.cascade.share < 1, "`config.cascade.share` must be above 0 and under 1.")
        require(config.cascade.crops > 0, "`config.cascade.crops` must be positive.")
        self._config = config
        self._start = start = start.typed(DeepPoseSpec) if start else None
        crop, cascade, backbone, regressor = _architecture(config, start)
        make_tuning_optimizer(config, backbone, 1)  # A mistyped key is refused before anything is read.
        self._pretrained: dict[int, PyTree] = {}
        configured = backbone
        for size in set(cascade.input_sizes(crop).values()):
            if config.backbone.weights and not start:
                backbone, self._pretrained[size] = load_pretrained(config.backbone.weights, configured, (size, size))
            make_backbone(backbone, (size, size))  # Likewise a size that the backbone cannot take.

        splits = data.load(config.data, render_side=round(_RENDER_SCALE * crop.canvas_side / CONTEXT))
        skeleton = _skeleton(config.data.skeleton, splits.train, start)
        source = config.data.train or "the rendered people"
        self._train = data.for_model(splits.train, skeleton, source)
        self._validation = data.for_model(splits.validation, skeleton, source)
        self._test = data.for_model(splits.test, skeleton, config.data.eval or source)
        self._spec = DeepPoseSpec(crop, cascade, backbone, regressor, skeleton, errors={}, usual_confidence=1.0)
        self._cascade = Cascade.from_spec(self._spec)
        _log.info("%d people to train on, %d to score on.", len(self._train), len(self._test))

        steps = steps_for(config, len(self._train))
        first, *later = self._cascade.networks
        refining = {name: max(round(steps * config.cascade.share / len(later)), 1) for name in later}
        self.schedule = {first: max(steps - sum(refining.values()), 1)} | refining
        self._photos = data.photo_names(self._train)
        starting = start.variables if start else self._pretrained
        self.fingerprint = datasets.fingerprint([np.array(self._photos), self._train.keypoints, starting])

    def initialize(self, key: PRNGKeyArray) -> Model[DeepPoseSpec]:
        same_joints = self._start is not None and self._start.spec.skeleton.joints == self._spec.skeleton.joints
        variables = {}
        for index, (name, size) in enumerate(self._cascade.sizes.items()):
            given = {kind: {"backbone": part} for kind, part in self._pretrained.get(size, {}).items()}
            fresh = self._cascade.init(name, jax.random.fold_in(key, index))
            variables[name] = _filled(fresh, self._start.variables[name] if self._start else given, same_joints)
        return Model("deeppose", self._spec, variables)

    def stage(self, name: str, model: Model[DeepPoseSpec]) -> Stage:
        config = self._config
        cascade = self._cascade
        names = list(self.schedule)
        if name == names[0]:
            draw = functools.partial(objective.whole_poses, cascade, config.augment)
        else:
            errors = model.spec.errors[names[names.index(name) - 1]]
            draw = functools.partial(objective.displaced_joints, cascade, config.augment, errors, config.cascade.crops)
        loss = functools.partial(objective.stage_loss, cascade, config, name, draw)
        optimizer = make_tuning_optimizer(config, self._spec.backbone, self.schedule[name])
        finish = functools.partial(self._finish, names[: names.index(name) + 1])
        return Stage(name, Canvases(self._train, cascade.canvas_side), loss, optimizer, finish)

    def evaluate(self, model: Model[DeepPoseSpec]) -> Report:
        report = KeypointPredictor(model).score(self._test)
        return report if set(self._photos).isdisjoint(data.photo_names(self._test)) else report.on_training_data()

    def _finish(self, done: list[str], model: Model[DeepPoseSpec]) -> Model[DeepPoseSpec]:
        """Measures the stages so far on the validation people, and prepares the next."""
        people = self._validation.select(slice(None, None, math.ceil(len(self._validation) / _MAX_VALIDATED)))
        so_far = dataclasses.replace(model, variables={name: model.variables[name] for name in done})
        estimates = KeypointPredictor(so_far).estimates(people)[:, -1]
        scores = scoring.score(estimates[..., :2], people)
        shown = ", ".join(f"{key} {scores[key]:.3f}" for key in ("pcp", "pdj", "pdj10") if key in scores)
        _log.info("%s on %d validation people: %s", done[-1], len(people), shown)

        errors = model.spec.errors | {done[-1]: self._fitted_errors(estimates[..., :2], people)}
        median_score = float(np.median(pose_score(estimates)))
        spec = dataclasses.replace(model.spec, errors=errors, usual_confidence=median_score)
        model = dataclasses.replace(model, spec=spec)
        remaining = list(self.schedule)[len(done) :]
        if remaining and self._config.cascade.inherit and not self._start:
            inherited = _filled(model.variables[remaining[0]], model.variables[done[-1]], with_output=len(done) > 1)
            model = model.with_network(remaining[0], inherited)
        return model

    def _fitted_errors(self, points: Float[np.ndarray, "N J 2"], people: People) -> JointErrors:
        box_sides = people.boxes.size.max(axis=-1).astype(np.float32)
        zoom = self._cascade.canvas_side / CONTEXT / box_sides[:, None, None]
        diameters = np.asarray(self._cascade.crop_diameter(people.keypoints * zoom))
        residuals = (points - people.keypoints) * zoom / diameters[:, None, None]
        samples = [residuals[known, joint] for joint, known in enumerate(people.labelled.T)]
        samples = [own if len(own) >= _MIN_ERRORS else residuals[people.labelled] for own in samples]
        if self._config.cascade.robust:
            means = [np.median(sample, axis=0) for sample in samples]
            stds = [scipy.stats.median_abs_deviation(sample, axis=0, scale="normal") for sample in samples]
        else:
            means = [sample.mean(axis=0) for sample in samples]
            stds = [sample.std(axis=0) for sample in samples]
        return JointErrors(
            mean=tuple((float(x), float(y)) for x, y in means),
            deviation=tuple((float(x), float(y)) for x, y in stds),
        )


def _architecture(
    config: ConfigDict, start: Model[DeepPoseSpec] | None
) -> tuple[CropSpec, CascadeSpec, BackboneSpec, RegressorSpec]:
    """That of the config; or the starting model's, with the config's `dtype`."""
    require(config.model.head in get_args(Head), f"`config.model.head` is dense or heatmap, not {config.model.head}.")
    regressor = specs.from_config(RegressorSpec, config.model.to_dict(), "model")
    if start:
        _log.info("Starting from %s: its networks and crops replace the config's.", config.init_from)
        spec = start.spec
        return spec.crop, spec.cascade, spec.backbone, dataclasses.replace(spec.model, dtype=regressor.dtype)
    return (
        specs.from_config(CropSpec, config.crop.to_dict(), "crop"),
        specs.from_config(CascadeSpec, config.cascade.to_dict(), "cascade"),
        specs.from_config(BackboneSpec, config.backbone.to_dict(), "backbone"),
        regressor,
    )


def _skeleton(asked: str, people: People, start: Model[DeepPoseSpec] | None) -> Skeleton:
    """That of the config; else the starting model's, if it has every joint of the data; else the data's."""
    if asked:
        skeleton = skeletons.load(asked)
        unknown = np.array(skeleton.joints)[~people.with_skeleton(skeleton).labelled.any(axis=0)]
        require(not len(unknown), f"The data never labels {', '.join(unknown)} of `config.data.skeleton`.")
        return skeleton
    labelled = np.array(people.skeleton.joints)[people.labelled.any(axis=0)].tolist()
    skeleton = people.skeleton if len(labelled) == len(people.skeleton) else Skeleton.from_names(labelled)
    if start and set(skeleton.joints) <= set(start.spec.skeleton.joints):
        return start.spec.skeleton
    return skeleton


def _filled(fresh: PyTree, given: PyTree, with_output: bool) -> PyTree:
    """A network with each of the given arrays that fits it."""
    arrays = traverse_util.flatten_dict(fresh)
    for path, array in traverse_util.flatten_dict(given).items():
        if array.shape == arrays[path].shape and (with_output or path[1:3] != ("head", "out")):
            arrays[path] = array
    return traverse_util.unflatten_dict(arrays)


make_task = DeepPoseTask
