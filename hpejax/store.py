"""The stored model: a folder with `model.json` and `variables.npz`. It opens without Orbax."""

import dataclasses
import json
from typing import Any, NoReturn

import numpy as np
from etils import epath
from flax import traverse_util

from hpejax.errors import UserError, reading, require
from hpejax.formats.archives import open_npz
from hpejax.formats.files import PathLike, write_json, write_npz

FORMAT_VERSION = 1

_SHIPPED = epath.Path(__file__).parent / "shipped"
_DESCRIPTION = "model.json"
_ARRAYS = "variables.npz"
_MAX_DEPTH = 500  # Building a deeper network, only to find that the weights do not fit it, would take minutes.


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """All that is needed to predict.

    Attributes:
        method: the package under `hpejax.tasks` that can run it.
        spec: JSON from which that package builds its modules.
        variables: each network's Linen variables, under the network's name.
        folder: where it was loaded from.
    """

    method: str
    spec: dict[str, Any]
    variables: dict[str, Any]
    folder: epath.Path | None = None

    @property
    def source(self) -> str:
        return str(self.folder or "the model")

    @property
    def files(self) -> list[epath.Path]:
        return [self.folder / _DESCRIPTION, self.folder / _ARRAYS] if self.folder else []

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

    class Section(dict):
        """Some keys are needed only by some calls, long after the file was read."""

        def __missing__(self, key: str) -> NoReturn:
            raise UserError(f"{folder / _DESCRIPTION}: it has no `{key}`. Is it damaged or edited?")

    with reading(folder / _DESCRIPTION, "a model's description"):
        description = json.loads((folder / _DESCRIPTION).read_bytes(), object_hook=Section)
        require(
            description["format_version"] <= FORMAT_VERSION,
            f"it has format version {description['format_version']}, from a newer hpejax. Upgrade hpejax.",
        )
        method, spec = description["method"], description["spec"]
    with reading(folder / _ARRAYS, "a model's weights"), (folder / _ARRAYS).open("rb") as file:
        arrays = dict(open_npz(file))
        for key, array in arrays.items():
            require(array.dtype.kind in "fiub" and np.isfinite(array).all(), f"its {key} is not all finite numbers.")
        variables = traverse_util.unflatten_dict(arrays, sep="/")
    with reading(folder / _DESCRIPTION, "a model's description"):
        for (*_, key), value in traverse_util.flatten_dict(spec).items():
            is_depth = key.endswith(("blocks", "layers", "stages"))
            require(not is_depth or np.sum(value) <= _MAX_DEPTH, f"its `{key}` of {value} is no network's.")
    return Model(method, spec, variables, folder)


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
