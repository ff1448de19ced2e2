"""What every method's predictor shares: checked weights that can be replaced, and outputs that spare the inputs."""

import abc
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from flax import traverse_util
from jaxtyping import PRNGKeyArray, PyTree

from hpejax.errors import require
from hpejax.formats.outputs import require_outside
from hpejax.inputs import protected
from hpejax.protocols import Report, Signature
from hpejax.runtime import devices
from hpejax.runtime.files import PathLike, one_or_many, require_no_input, resolved
from hpejax.store import Model

_OUTPUT_OPTIONS = ("overlay",)


class Predictor(abc.ABC):
    """A stored model, ready to call. The keyword options are those that its package declares.

    Args:
        module, network: the main network, and its name in the model's variables.
        init: gives every network's variables. It is only traced, for their shapes.
    """

    def __init__(
        self, model: Model, module: nn.Module, network: str, init: Callable[[PRNGKeyArray], Mapping[str, PyTree]]
    ) -> None:
        self._model = model
        self._module = module
        self._network = network
        self._init = init
        self._variables = jax.tree.map(_read_only, model.variables)
        self._placed: tuple[list[Any], PyTree] = [], None

    def check_weights(self) -> None:
        """Refuses a model whose arrays are not those of the networks that it describes."""
        expected = jax.eval_shape(lambda: self._init(jax.random.key(0)))
        _require_alike(self._variables, expected, "its weights do not fit its description")

    def __setattr__(self, name: str, value: Any) -> None:
        """A new value for `skeleton` or the like would change nothing that the model computes."""
        if name in vars(self) and not name.startswith("_"):
            raise AttributeError(f"`{name}` of a loaded model is read-only. Only `variables` can be replaced.")
        super().__setattr__(name, value)

    @property
    def module(self) -> nn.Module:
        return self._module

    @property
    def variables(self) -> PyTree:
        """Those of `module`. Whatever replaces them, or one of their arrays, is used from the next call on."""
        return self._variables[self._network]

    @variables.setter
    def variables(self, variables: PyTree) -> None:
        changed = self._variables | {self._network: variables}
        _require_alike(changed, self._variables, "These variables do not fit the model")
        self._variables = jax.tree.map(_read_only, changed)

    @abc.abstractmethod
    def signature(self, *_: Any, **options: Any) -> Signature:
        """What `export` writes."""

    @abc.abstractmethod
    def evaluate(self, path: str, /, *_: Any, **options: Any) -> Report: ...

    def predict(self, inputs: PathLike | Sequence[PathLike], output: PathLike, **options: Any) -> None:
        """Writes the result for these files. An output that would replace anything that is read is refused."""
        paths = [os.fspath(path) for path in one_or_many(inputs)]
        outputs = [os.fspath(path) for path in (output, *map(options.get, _OUTPUT_OPTIONS)) if path]
        require(len(set(map(resolved, outputs))) == len(outputs), f"`output=` and `overlay=` are both {output}.")
        named = [value for name, value in options.items() if name not in _OUTPUT_OPTIONS]
        with protected([*paths, *named, *self._model.files]):
            for target in outputs:
                require_no_input(target)
                require_outside(target, paths)
            self._predict(paths, outputs[0], **options)

    @abc.abstractmethod
    def _predict(self, inputs: Sequence[str], output: str, *_: Any, **options: Any) -> None: ...

    def _on_devices(self) -> dict[str, PyTree]:
        """Every network's variables, which are sent again only if one has been replaced."""
        leaves = jax.tree.leaves(self._variables)
        if list(map(id, leaves)) != list(map(id, self._placed[0])):
            with jax.ensure_compile_time_eval():
                self._placed = leaves, devices.replicated(self._variables)
        return self._placed[1]


def _require_alike(variables: Mapping[str, PyTree], expected: Mapping[str, PyTree], fault: str) -> None:
    found = _shapes(variables)
    wanted = _shapes(expected)
    for name in sorted(found.keys() | wanted.keys()):
        require(name in found, f"{fault}: {name} is missing.")
        require(name in wanted, f"{fault}: no layer takes {name}.")
        require(found[name] == wanted[name], f"{fault}: {name} has shape {found[name]}, not {wanted[name]}.")


def _shapes(variables: Mapping[str, PyTree]) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(array) for name, array in traverse_util.flatten_dict(variables, sep="/").items()}


def _read_only(array: Any) -> Any:
    """A change in place would not reach the devices."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array
