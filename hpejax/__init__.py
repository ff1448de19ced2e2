"""Human pose estimation in JAX and Flax."""

import importlib
import os
from typing import Any

_SUBPACKAGES = ("body", "formats", "geometry", "losses", "metrics", "ops", "skeletons")


def load(model: str | os.PathLike[str]) -> Any:
    """Opens a stored model, ready to call. The result exposes `.module` and `.variables`.

    Args:
        model: a run's folder, a stored model's folder, or the name of a shipped model.
    """
    methods, store = (importlib.import_module(f"hpejax.{name}") for name in ("methods", "store"))
    return methods.make_predictor(store.load(model))


def __getattr__(name: str) -> Any:
    # Importing on first use keeps `import hpejax` and `--help` free of JAX.
    if name in _SUBPACKAGES:
        return importlib.import_module(f"hpejax.{name}")
    raise AttributeError(f"module 'hpejax' has no attribute {name!r}")
