"""The stored model: a folder with `model.json` and `variables.npz`. It opens without Orbax."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from etils import epath
from flax import traverse_util
from jaxtyping import PyTree

from hpejax import specs
from hpejax.errors import UserError, reading, require
from hpejax.formats.archives import open_npz
from hpejax.migrations import MODEL_VERSION, migrate_model
from hpejax.runtime.files import PathLike, folder_above, write_json, write_npz

Spec = TypeVar("Spec")
Other = TypeVar("Other")

FORMAT_VERSION = MODEL_VERSION

_SHIPPED = epath.Path(__file__).parent / "shipped"
_DESCRIPTION = "model.json"
_ARRAYS = "variables.npz"


@dataclasses.dataclass(frozen=True, eq=False)
class Model(Generic[Spec]):
    """All that is needed to predict.

    Attributes:
        method: the package under `hpejax.tasks` that can run it.
        spec: the dataclass from which that package builds its modules. `load` leaves it as JSON; see `typed`.
        variables: each network's Linen variables, under the network's name.
        folder: where it was loaded from.
        local_paths: the files that its run was given, such as a licensed body, by the config's key. They are not
            stored: they come from the config of the run's folder, while the model lies in that.
    """

    method: str
    spec: Spec
    variables: dict[str, PyTree]
    folder: epath.Path | None = None
    local_paths: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def source(self) -> str:
        """Its name in messages."""
        return str(self.folder or "the model")

    @property
    def files(self) -> list[epath.Path]:
        """Those that it was loaded from."""
        return [self.folder / _DESCRIPTION, self.folder / _ARRAYS] if self.folder else []

    def typed(self, kind: type[Other]) -> "Model[Other]":
        """The same model, with its spec checked and as this dataclass."""
        with reading(self.files[0] if self.folder else self.source, "a model's description"):
            spec = self.spec if isinstance(self.spec, kind) else specs.from_json(kind, self.spec)
        return Model(self.method, spec, self.variables, self.folder, self.local_paths)

    def with_network(self, name: str, variables: PyTree) -> "Model[Spec]":
        """A copy with these variables for one network."""
        return dataclasses.replace(self, variables=self.variables | {name: variables})


def save(model: Model[Any], path: PathLike) -> None:
    """Writes the model into this folder, without its `local_paths`."""
    folder = epath.Path(path)
    write_npz(folder / _ARRAYS, traverse_util.flatten_dict(model.variables, sep="/"))
    # Written last: a folder with a description is complete.
    description = {"format_version": FORMAT_VERSION, "method": model.method, "spec": specs.to_json(model.spec)}
    write_json(folder / _DESCRIPTION, description)


def is_model(folder: PathLike) -> bool:
    """Whether this folder holds a complete stored model."""
    return (epath.Path(folder) / _DESCRIPTION).exists()


def load(name: PathLike) -> Model[Any]:
    """Opens a stored model's folder, a run's folder, or a shipped model by name.

    Returns:
        The model in today's format, with its spec as JSON; see `Model.typed`.

    Example:
        >>> model = load("lifter")
        >>> model.method, list(model.variables)
        ('canonpose', ['lifter'])
    """
    folder = _locate(name)
    with reading(folder / _DESCRIPTION, "a model's description"):
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        version = description["format_version"]
        require(type(version) is int and version > 0, f"its `format_version` is {version!r}, which is no version.")
        require(version <= FORMAT_VERSION, f"it has format version {version}, from a newer hpejax. Upgrade hpejax.")
        method = description["method"]
        spec, old_paths = migrate_model(version, method, description["spec"])
    with reading(folder / _ARRAYS, "a model's weights"), (folder / _ARRAYS).open("rb") as file:
        arrays = dict(open_npz(file))
        for key, array in arrays.items():
            require(array.dtype.kind in "fiub" and np.isfinite(array).all(), f"its {key} is not all finite numbers.")
        variables = traverse_util.unflatten_dict(arrays, sep="/")
    return Model(method, spec, variables, folder, old_paths or _paths_of_run(folder, method))


def _paths_of_run(folder: epath.Path, method: str) -> dict[str, str]:
    config = folder_above(folder) / "config.json"
    if folder.name != "model" or not config.exists():
        return {}
    with reading(config, "a run's config"):
        settings = traverse_util.flatten_dict(json.loads(config.read_bytes()), sep=".")
    texts = {key: value for key, value in settings.items() if value and isinstance(value, str)}
    return texts if texts.get("method") == method else {}


def load_start(name: str, method: str, flag: str) -> Model | None:
    """The model of this method that a run starts from, if `name` is not empty. Messages call the setting `flag`."""
    if not name:
        return None
    model = load(name)
    require(model.method == method, f"{flag} names {name}, which is a {model.method} model. Give a {method} one.")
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
