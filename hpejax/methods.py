"""Finds a method's package from a config or a stored model. JAX is imported only when one is used."""

import importlib
import pkgutil
from types import ModuleType
from typing import TYPE_CHECKING

from hpejax import tasks
from hpejax.errors import require, suggestion

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from hpejax.protocols import Predictor, Task
    from hpejax.store import Model

NAMES = tuple(found.name for found in pkgutil.iter_modules(tasks.__path__) if found.ispkg)


def module(method: str, name: str = "") -> ModuleType:
    """A method's package, or the named module in it."""
    require(method in NAMES, f"This hpejax has no method named {method}. {suggestion(method, NAMES)}")
    return importlib.import_module(f"hpejax.tasks.{method}.{name}".rstrip("."))


def make_task(config: "ConfigDict") -> "Task":
    from hpejax import store

    start = store.load(config.init_from) if config.init_from else None
    if start:
        require(
            start.method == config.method,
            f"--config.init_from={config.init_from} is a {start.method} model. Give a {config.method} one.",
        )
    return module(config.method, "task").make_task(config, start)


def make_predictor(model: "Model") -> "Predictor":
    return module(model.method, "predictor").make_predictor(model)
