"""The stored model: a folder with `model.json` and `variables.npz`. It opens without Orbax."""

import dataclasses
import json
from typing import Any

import numpy as np
from etils import epath
from flax import traverse_util

from hpejax.errors import UserError, reading, require
from hpejax.formats.files import PathLike, write_json, write_npz

FORMAT_VERSION = 1

_SHIPPED = epath.Path(__file__).parent / "shipped"
_DESCRIPTION = "model.json"
_ARRAYS = "variables.npz"


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """All that is needed to predict.

    Attributes:
        method: the package under `hpejax.tasks` that can run it.
        spec: JSON from which that package builds its modules.
        variables: each network's Linen variables, under the network's name.
    """

    method: str
    spec: dict[str, Any]
    variables: dict[str, Any]

    def with_network(self, name: str, variables: Any) -> "Model":
        return dataclasses.replace(self, variables=self.variables | {name: variables})


def save(model: Model, path: PathLike) -> None:
    folder = epath.Path(path)
    write_npz(folder / _ARRAYS, traverse_util.flatten_dict(model.variables, sep="/"))
    # Written last: a folder with a description is complete.
    description = {"format_version": FORMAT_VERSION, "method": model.method, "spec": model.spec}
    write_json(folder / _DESCRIPTION, description)


def is_model(folder: PathLike) -> bool:
    return (epath.Path(folder) / _DESCRIPTION).exists()


def load(name: PathLike) -> Model:
    """Opens a stored model's folder, a run's folder, or a shipped model by name."""
    folder = _locate(name)
    with reading(folder / _DESCRIPTION, "a model's description"):
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        require(
            description["format_version"] <= FORMAT_VERSION,
            f"it has format version {description['format_version']}, from a newer hpejax. Upgrade hpejax.",
        )
        method, spec = description["method"], description["spec"]
    with reading(folder / _ARRAYS, "a model's weights"), (folder / _ARRAYS).open("rb") as file:
        variables = traverse_util.unflatten_dict(dict(np.lib.npyio.NpzFile(file)), sep="/")
    return Model(method, spec, variables)


def load_start(name: str, method: str, flag: str) -> Model | None:
    """The model that a flag names for a run to start from, if it names one."""
    if not name:
        return None
    model = load(name)
    require(model.method == method, f"{flag}={name} is a {model.method} model. Give a {method} one.")
    return model


def _locate(name: PathLike) -> epath.Path:
    path = epath.Path(name)
    for folder in (path, path / "model", _SHIPPED / str(name)):
        if is_model(folder):
            return folder
    if (path / "config.json").exists():
        raise UserError(f"{path}: this run has not finished. Run its launch command again to resume it.")
    shipped = ", ".join(sorted(found.parent.name for found in _SHIPPED.glob(f"*/{_DESCRIPTION}")))
    raise UserError(
        f"{path}: no model there. Give a run's folder or a stored model's folder"
        + (f", or the name of a shipped model ({shipped})." if shipped else ".")
    )
