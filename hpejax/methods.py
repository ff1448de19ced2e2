"""Finds a method's package from a config or a stored model. JAX is imported only when one is used."""

import importlib
import importlib.util
import pkgutil
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from hpejax import tasks
from hpejax.errors import naming, require, suggestion

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from hpejax.options import Option
    from hpejax.predictors import Predictor
    from hpejax.protocols import Task
    from hpejax.store import Model

NAMES = tuple(found.name for found in pkgutil.iter_modules(tasks.__path__) if found.ispkg)


def module(method: str, name: str = "") -> ModuleType:
    """A method's package, or the named module in it."""
    require(method in NAMES, f"This hpejax has no method named {method}. {suggestion(method, NAMES)}")
    return importlib.import_module(f"hpejax.tasks.{method}.{name}".rstrip("."))


def options(method: str, command: str) -> Sequence["Option"]:
    """The options that a method declares for "evaluate", "predict" or "export"."""
    return getattr(module(method), f"{command.upper()}_OPTIONS", ())


def make_task(config: "ConfigDict") -> "Task":
    """The training task of a config's method, with its data read and its starting model checked."""
    from hpejax import store
    from hpejax.datasets import layouts
    from hpejax.runtime import files

    require(config.method != "detector", "The detector comes pretrained, and is not trained here.")
    if expects := config.get("expects"):
        for key in expects.given:
            require(config[key], f"This variant needs `config.{key}`. {layouts.expected(expects.name, expects.layout)}")
        paths = [path for key in ("train", "eval") for path in files.listed_paths(config.data[key])]
        layouts.require_layout(paths, expects.name, expects.layout)
    start = store.load_start(config.init_from, config.method, "`config.init_from`")
    if start:
        make_predictor(start)  # A damaged model is refused here.
    return module(config.method, "task").make_task(config, start)


def import_weights(config: "ConfigDict", paths: Sequence[str]) -> "Model":
    """The model in published PyTorch files, one for each of the config's networks."""
    require(
        importlib.util.find_spec(f"{module(config.method).__name__}.importer"),
        f"hpejax converts no {config.method} weights. Check `config=`.",
    )
    return module(config.method, "importer").import_weights(config, paths)


def make_predictor(model: "Model") -> "Predictor":
    """The predictor of a model's method. A model whose weights do not fit its spec is refused."""
    make = module(model.method, "predictor").make_predictor
    with naming(model.source):
        predictor = make(model)
        predictor.check_weights()
    return predictor
