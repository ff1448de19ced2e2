"""What a method provides to the trainer and to the commands.

A method is a package `hpejax.tasks.METHOD` with these modules:

- `__init__`: `EVALUATE_OPTIONS`, `PREDICT_OPTIONS` and `EXPORT_OPTIONS`, tuples of `options.Option`, as far as it has
  any. It imports no JAX.
- `task`: `make_task(config, start: Model | None) -> Task`.
- `predictor`: `make_predictor(model) -> predictors.Predictor`.
- `importer`, if weights have been published: `import_weights(config, paths) -> Model`.
"""

import dataclasses
import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from hpejax.store import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Examples(Protocol):
    """Training examples that can be fetched in any order."""

    def __len__(self) -> int: ...

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"]) -> PyTree:
        """The examples at these rows, stacked. Each one's random choices, such as its frames, follow from its seed.

        Several threads call it at once, and each process asks only for its own rows. So the shapes must not depend
        on which rows those are.
        """


class Loss(NamedTuple):
    """One batch's loss, the parts of it to log, and the new values of collections such as `batch_stats`."""

    total: Float[Array, ""]
    terms: Mapping[str, Float[Array, ""]] = {}
    collections: Mapping[str, PyTree] = {}

    @classmethod
    def of(cls, terms: Mapping[str, Float[Array, ""]]) -> "Loss":
        """The sum of the terms."""
        return cls(functools.reduce(operator.add, terms.values()), terms)


@dataclasses.dataclass(frozen=True)
class Stage:
    """A phase of training that fits the `params` of one network.

    Attributes:
        network: its key in `Model.variables`.
        examples: what its batches are drawn from.
        loss: a pure function of (every network's variables, the global batch, a random key).
        optimizer: for that network's `params`.
        finish: runs once after the last step. Later stages and the stored model get its result.
    """

    network: str
    examples: Examples
    loss: Callable[[dict[str, PyTree], PyTree, PRNGKeyArray], Loss]
    optimizer: optax.GradientTransformation
    finish: Callable[[Model], Model] = lambda model: model


class Report(NamedTuple):
    """Scores, with each trivial baseline under `baseline_` plus its metric's key, and pictures by name."""

    scores: dict[str, float]
    pictures: Mapping[str, Callable[[], "Figure"]]

    def on_training_data(self) -> "Report":
        """The report with `train_` in each key, so that none is mistaken for a held-out score."""
        return self._replace(scores={re.sub("^(baseline_)?", r"\1train_", key): x for key, x in self.scores.items()})


class Task(Protocol):
    """A method's training, set up from a config."""

    @property
    def schedule(self) -> Mapping[str, int]:
        """The stages in order, with the number of steps of each."""

    @property
    def fingerprint(self) -> str:
        """Changes when the training data does, so that a run never resumes on other data."""

    def initialize(self, key: PRNGKeyArray) -> Model:
        """The model before any step."""

    def stage(self, name: str, model: Model) -> Stage:
        """Builds a stage as it starts or resumes, from the model that the earlier stages left."""

    def evaluate(self, model: Model) -> Report:
        """The trained model's scores and pictures."""


class Signature(NamedTuple):
    """A pure function, and one example's shape for each of its keywords. A name stands for an axis of any length."""

    function: Callable[..., Any]
    inputs: Mapping[str, tuple[int | str, ...]]
