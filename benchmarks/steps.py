"""A config's training steps, taken out of the trainer so that they can be timed, lowered and counted."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params

from hpejax import methods
from hpejax.config import load_config
from hpejax.runtime.devices import Mesh
from hpejax.tasks.deeppose.spec import DeepPoseSpec, JointErrors
from hpejax.training.feed import Feed
from hpejax.training.step import Learner, State

# Enough built-in data for a few steps.
LITTLE_DATA: dict[str, dict[str, Any]] = {
    "canonpose": {"data.synthetic_clips": 12},
    "deeppose": {"data.people": 40, "data.eval_people": 11},
    "posec3d": {"data.synthetic_clips": 36},
    "eventhpe": {"data.clips": 8, "data.eval_clips": 3},
    "maq": {"data.clips": 8, "data.eval_clips": 3, "backbone.weights": ""},
}


class Trial(NamedTuple):
    """One stage, from its first weights."""

    name: str
    learner: Learner
    variables: dict[str, Any]
    batch_size: int

    def on(self, mesh: Mesh) -> "Trial":
        return self._replace(learner=dataclasses.replace(self.learner, mesh=mesh))

    def inputs(self) -> tuple[State, list[Any], jax.Array]:
        """The step's arguments, with the state as its layout."""
        mesh = self.learner.mesh
        batches = Feed(self.learner.stage.examples, mesh, self.batch_size).batches(0)
        return self.learner.layout(self.variables, batches[0]), batches, mesh.spread(np.zeros(mesh.size, bool))

    def traced(self) -> jax.stages.Traced:
        inputs = self.inputs()
        return self.learner.compile(inputs[0]).trace(*inputs)


class Stepper:
    """Each call takes a step on the same batch, and gives its loss."""

    def __init__(self, trial: Trial) -> None:
        layout, *self._inputs = trial.inputs()
        self._state = trial.learner.initial_state(layout, trial.variables)
        self.compiled = trial.learner.compile(layout).lower(layout, *self._inputs).compile()

    def __call__(self) -> float:
        self._state, _ = self.compiled(self._state, *self._inputs)
        return float(self._state.loss_sums["loss"])


def trials(name: str, **keys: Any) -> Iterator[Trial]:
    config = load_config(name, LITTLE_DATA[name.partition(":")[0]] | keys)
    task = methods.make_task(config)
    model = task.initialize(jax.random.key(0))
    if isinstance(model.spec, DeepPoseSpec):  # Its later stages draw from what the earlier ones have measured.
        joints = len(model.spec.skeleton)
        errors = JointErrors(((0.0, 0.0),) * joints, ((0.1, 0.1),) * joints)
        model.spec.errors.update(dict.fromkeys(task.schedule, errors))
    for stage in task.schedule:
        learner = Learner(task.stage(stage, model), Mesh(), log_every=1, remat=config.remat)
        yield Trial(f"{name} {stage}", learner, model.variables, config.batch_size)


def flops(jaxpr: Jaxpr) -> float:
    """Those of the matrix products and convolutions, in the forms that accelerators run."""
    return sum(map(_flops_of, jaxpr.eqns))


def _flops_of(equation: Any) -> float:
    kind, params = equation.primitive.name, equation.params
    if kind == "dot_general":
        (contracted, _), _ = params["dimension_numbers"]
        return 2 * equation.outvars[0].aval.size * math.prod(equation.invars[0].aval.shape[k] for k in contracted)
    if kind == "conv_general_dilated":
        kernel, outputs = equation.invars[1].aval, params["dimension_numbers"].rhs_spec[0]
        taps = kernel.size / kernel.shape[outputs] / math.prod(params["lhs_dilation"])
        return 2 * equation.outvars[0].aval.size * taps
    if kind == "cond":  # Where it chooses by platform, the last branch is the default.
        return flops(params["branches"][-1].jaxpr)
    return params.get("length", 1) * sum(map(flops, jaxprs_in_params(params)))
