"""DeepPose's training: the whole pose, then each refinement from the errors of the stage before."""

import dataclasses
import functools
import logging
import math
from typing import Any

import jax
import numpy as np
import scipy.stats
from flax import traverse_util
from jaxtyping import Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import datasets, skeletons
from hpejax.config import steps_for
from hpejax.datasets.people import People
from hpejax.errors import require
from hpejax.models.backbones import load_pretrained
from hpejax.optimizers import make_tuning_optimizer
from hpejax.protocols import Report, Stage
from hpejax.skeletons import Skeleton
from hpejax.store import Model
from hpejax.tasks.deeppose import data, objective, scoring
from hpejax.tasks.deeppose.canvases import CONTEXT, Canvases
from hpejax.tasks.deeppose.following import sureness
from hpejax.tasks.deeppose.networks import Cascade
from hpejax.tasks.deeppose.predictor import KeypointPredictor

_log = logging.getLogger(__name__)

_SECTIONS = ("crop", "cascade", "backbone", "model")
_MAX_VALIDATED = 1000
_MIN_ERRORS = 10  # A joint with fewer labels takes the errors of all joints together.


class DeepPoseTask:
    def __init__(self, config: ConfigDict, start: Model | None) -> None:
        require(0 < config.cascade.share < 1, "`config.cascade.share` must be above 0 and under 1.")
        require(config.cascade.crops > 0, "`config.cascade.crops` must be positive.")
        make_tuning_optimizer(config, config.backbone, 1)  # A mistyped key is refused before anything is read.
        self._config, self._start = config, start
        self._spec = spec = {key: start.spec[key] if start else config[key].to_dict() for key in _SECTIONS}
        spec["model"] = spec["model"] | {"dtype": config.model.dtype}
        if start:
            _log.info("Starting from %s: its networks and crops replace the config's.", config.init_from)
        self._pretrained: dict[int, PyTree] = {}
        if config.backbone.weights and not start:
            for size in {config.crop.size, config.cascade.size if config.cascade.stages > 1 else config.crop.size}:
                spec["backbone"], self._pretrained[size] = load_pretrained(config.backbone.to_dict(), (size, size))
        canvas_side = Cascade.from_spec(spec | {"skeleton": {"joints": ["any"]}}).canvas_side

        found = data.load(config.data, render_side=round(1.5 * canvas_side / CONTEXT))
        skeleton = _skeleton(config.data.skeleton, found.train, start)
        source = config.data.train or "the rendered people"
        self._train, self._validation = (data.for_model(people, skeleton, source) for people in found[:2])
        self._test = data.for_model(found.test, skeleton, config.data.eval or source)
        spec |= {"skeleton": skeleton.to_json(), "errors": {}}
        self._cascade = Cascade.from_spec(spec)
        _log.info("%d people to train on, %d to score on.", len(self._train), len(self._test))

        steps = steps_for(config, len(self._train))
        first, *later = self._cascade.networks
        refining = {name: max(round(steps * config.cascade.share / len(later)), 1) for name in later}
        self.schedule = {first: max(steps - sum(refining.values()), 1)} | refining
        self._photos = data.photo_names(self._train)
        starting = start.variables if start else self._pretrained
        self.fingerprint = datasets.fingerprint([np.array(self._photos), self._train.keypoints, starting])

    def initialize(self, key: PRNGKeyArray) -> Model:
        variables = {}
        for index, (name, size) in enumerate(self._cascade.sizes.items()):
            given = {kind: {"backbone": part} for kind, part in self._pretrained.get(size, {}).items()}
            same_joints = self._start and self._start.spec["skeleton"]["joints"] == list(self._cascade.skeleton.joints)
            fresh = self._cascade.init(name, jax.random.fold_in(key, index))
            variables[name] = _filled(fresh, self._start.variables[name] if self._start else given, bool(same_joints))
        return Model("deeppose", self._spec, variables)

    def stage(self, name: str, model: Model) -> Stage:
        config, cascade, names = self._config, self._cascade, list(self.schedule)
        if name == names[0]:
            draw = functools.partial(objective.whole_poses, cascade, config.augment)
        else:
            errors = model.spec["errors"][names[names.index(name) - 1]]
            draw = functools.partial(objective.displaced_joints, cascade, config.augment, errors, config.cascade.crops)
        loss = functools.partial(objective.stage_loss, cascade, config, name, draw)
        optimizer = make_tuning_optimizer(config, self._spec["backbone"], self.schedule[name])
        finish = functools.partial(self._finish, names[: names.index(name) + 1])
        return Stage(name, Canvases(self._train, cascade.canvas_side), loss, optimizer, finish)

    def evaluate(self, model: Model) -> Report:
        report = KeypointPredictor(model).score(self._test)
        return report if set(self._photos).isdisjoint(data.photo_names(self._test)) else report.on_training_data()

    def _finish(self, done: list[str], model: Model) -> Model:
        """Measures the stages so far on the validation people, and prepares the next."""
        people = self._validation.select(slice(None, None, math.ceil(len(self._validation) / _MAX_VALIDATED)))
        so_far = dataclasses.replace(model, variables={name: model.variables[name] for name in done})
        estimates = KeypointPredictor(so_far).estimates(people)[:, -1]
        scores = scoring.score(estimates[..., :2], people)
        shown = ", ".join(f"{key} {scores[key]:.3f}" for key in ("pcp", "pdj", "pdj10") if key in scores)
        _log.info("%s on %d validation people: %s", done[-1], len(people), shown)

        errors = model.spec["errors"] | {done[-1]: self._fitted_errors(estimates[..., :2], people)}
        measured = {"errors": errors, "usual_confidence": float(np.median(sureness(estimates)))}
        model = dataclasses.replace(model, spec=model.spec | measured)
        following = list(self.schedule)[len(done) :][:1]
        for name in following if self._config.cascade.inherit and not self._start else ():
            model = model.with_network(name, _filled(model.variables[name], model.variables[done[-1]], len(done) > 1))
        return model

    def _fitted_errors(self, points: Float[np.ndarray, "N J 2"], people: People) -> dict[str, Any]:
        """A Gaussian for each joint, in diameters."""
        zoom = self._cascade.canvas_side / CONTEXT / people.boxes[:, None, 2:].max(axis=-1, keepdims=True)
        diameters = np.asarray(self._cascade.crop_diameter(people.keypoints * zoom))
        errors = (points - people.keypoints) * zoom / diameters[:, None, None]
        samples = [errors[known, joint] for joint, known in enumerate(people.labelled.T)]
        samples = [own if len(own) >= _MIN_ERRORS else errors[people.labelled] for own in samples]
        robust = np.median, functools.partial(scipy.stats.median_abs_deviation, scale="normal")
        summaries: Any = robust if self._config.cascade.robust else (np.mean, np.std)
        means, deviations = ([summary(x, axis=0).tolist() for x in samples] for summary in summaries)
        return {"mean": means, "deviation": deviations}


def _skeleton(asked: str, people: People, start: Model | None) -> Skeleton:
    """That of the config; else the starting model's, if it has every joint of the data; else the data's."""
    if asked:
        skeleton = skeletons.load(asked)
        unknown = np.array(skeleton.joints)[~people.with_skeleton(skeleton).labelled.any(axis=0)]
        require(not len(unknown), f"The data never labels {', '.join(unknown)} of `config.data.skeleton`.")
        return skeleton
    labelled = np.array(people.skeleton.joints)[people.labelled.any(axis=0)].tolist()
    skeleton = people.skeleton if len(labelled) == len(people.skeleton) else Skeleton.from_names(labelled)
    if start and set(skeleton.joints) <= set(start.spec["skeleton"]["joints"]):
        return Skeleton.from_json(start.spec["skeleton"])
    return skeleton


def _filled(fresh: PyTree, given: PyTree, with_output: bool) -> PyTree:
    """A network with each of the given arrays that fits it."""
    arrays = traverse_util.flatten_dict(fresh)
    for path, array in traverse_util.flatten_dict(given).items():
        if array.shape == arrays[path].shape and (with_output or path[1:3] != ("head", "out")):
            arrays[path] = array
    return traverse_util.unflatten_dict(arrays)


make_task = DeepPoseTask
