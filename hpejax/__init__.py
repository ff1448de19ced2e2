"""Human pose estimation in JAX and Flax.

Each subpackage is imported on first use, which keeps `import hpejax` and the commands' help free of JAX.
"""

import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING, Literal, overload

if TYPE_CHECKING:
    from hpejax import body, formats, geometry, losses, metrics, mocap, motion, ops, skeletons, structures, synthetic
    from hpejax.predictors import Predictor
    from hpejax.tasks.canonpose.predictor import LiftingPredictor
    from hpejax.tasks.detector.predictor import DetectorPredictor

__version__ = "0.4.0"

__all__ = [
    "__version__",
    "body",
    "formats",
    "geometry",
    "load",
    "losses",
    "metrics",
    "mocap",
    "motion",
    "ops",
    "skeletons",
    "structures",
    "synthetic",
]


@overload
def load(model: Literal["lifter"]) -> "LiftingPredictor": ...
@overload
def load(model: Literal["detector"]) -> "DetectorPredictor": ...
@overload
def load(model: str | os.PathLike[str]) -> "Predictor": ...
def load(model: str | os.PathLike[str]) -> "Predictor":
    """Opens a stored model.

    Args:
        model: a run's folder, a stored model's folder, or the name of a shipped model.

    Returns:
        Its method's predictor, ready to call. It exposes `.module` and `.variables`.

    Example:
        >>> len(load("lifter").skeleton)
        17
    """
    from hpejax import methods, store

    return methods.make_predictor(store.load(model))


def _import_subpackage(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"hpejax.{name}")
    raise AttributeError(f"module 'hpejax' has no attribute {name!r}")


if not TYPE_CHECKING:  # With a `__getattr__` in sight, a type checker would accept any name.
    __getattr__ = _import_subpackage


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
