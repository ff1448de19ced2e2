"""Configs: the keys that every method has, and reading `FILE.py[:VARIANT]` with its overrides."""

import ast
import math
import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict, config_dict

from hpejax.errors import UserError, require, suggestion
from hpejax.migrations import OPTIONAL_KEYS, RETIRED_KEYS

_PACKAGE = Path(__file__).parent
# A wheel carries the configs inside the package; a checkout has them beside it.
_CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

# These leave the result as it is, so they may change between the launches of one run.
FREE_KEYS = ("checkpoint_every", "shard_state", "remat", "tensorboard", "profile")

_POSITIVE_KEYS = ("steps", "epochs", "batch_size", "microbatches", "log_every", "checkpoint_every")
_MAX_SEED = 2**31 - 1  # JAX takes a seed as a 32-bit integer.
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", tuple: "a list such as 1,2,3"}


def base_config(method: str) -> ConfigDict:
    """The keys that the trainer reads. A method's config starts from these."""
    config = ConfigDict()
    config.method = method
    config.seed = 0
    config.steps = config_dict.placeholder(int)  # Over all stages. Set this or `epochs`.
    config.epochs = config_dict.placeholder(int)
    config.batch_size = 64  # Over all devices.
    config.init_from = ""  # A model to fine-tune.
    config.log_every = 100
    config.checkpoint_every = 1000
    config.data = ConfigDict({"train": "", "eval": ""})

    config.microbatches = 1  # The parts of a batch whose gradients are accumulated.
    config.shard_state = False  # Split the weights and the optimiser's state over the devices.
    config.remat = False  # Compute each block's activations again for the gradient, instead of keeping them.
    config.tensorboard = False
    config.profile = False  # Trace five steps of each stage.
    return config


def with_variant(config: ConfigDict, variant: str, variants: Mapping[str, Callable[[ConfigDict], None]]) -> ConfigDict:
    """Applies the named variant, if any, to a default config in place, and returns that config."""
    if variant:
        require(variant in variants, f"`config=` has no variant :{variant}. {suggestion(variant, variants)}")
        variants[variant](config)
    return config


def expect(config: ConfigDict, name: str, *layout: str, given: tuple[str, ...] = ()) -> None:
    """Makes a variant refuse to start on the wrong data.

    Args:
        name: the data set's, for messages.
        layout: glob patterns, each of which must match in the data's folder.
        given: the dotted keys that must be set, besides `data.train`.
    """
    config.expects = ConfigDict({"name": name, "layout": layout, "given": ("data.train", *given)})


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Runs a config file and applies overrides.

    Args:
        name: `FILE.py[:VARIANT]`. `canonpose` and `configs/canonpose.py` find the packaged file from anywhere.
        overrides: values by dotted key. Text is converted to the key's type.

    Returns:
        The config, locked against new keys.

    Example:
        >>> config = load_config("canonpose:smoke", {"data.subjects": "5,6"})
        >>> config.data.subjects
        (5, 6)
    """
    file, colon, variant = name.rpartition(":")
    if not colon or Path(variant).suffix:  # No variant, or the colon of a drive letter.
        file = name
        variant = ""
    path = _find(Path(file))
    config = _run_file(path, variant)
    _require_keys(config, path)
    overrides = overrides or {}
    for key, other in (("steps", "epochs"), ("epochs", "steps")):
        if key in overrides:
            config[other] = None
    for key, value in overrides.items():
        _override(config, key, value)
    require((config.steps is None) != (config.epochs is None), "Set one of `config.steps` and `config.epochs`.")
    for key in _POSITIVE_KEYS:
        require(config[key] is None or config[key] > 0, f"`config.{key}` must be positive, not {config[key]}.")
    require(0 <= config.seed <= _MAX_SEED, f"`config.seed` must be from 0 to {_MAX_SEED}, not {config.seed}.")
    return config.lock()


def steps_for(config: ConfigDict, examples: float) -> int:
    """The number of training steps: `config.steps`, or enough for `config.epochs` passes over the examples."""
    return config.steps or math.ceil(config.epochs * examples / config.batch_size)


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields (dotted key, value) for each leaf of nested settings."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _run_file(path: Path, variant: str) -> ConfigDict:
    try:
        namespace = runpy.run_path(str(path))
        require("get_config" in namespace, f"{path}: a config file must define get_config(variant).")
        config = namespace["get_config"](variant) if variant else namespace["get_config"]()
    except UserError:
        raise
    except Exception as error:  # The file is the user's own program.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        cause = str(error).partition("\n")[0]
        raise UserError(f"{place}: {type(error).__name__}: {cause}") from error
    require(
        isinstance(config, ConfigDict) and "method" in config,
        f"{path}: get_config must return a ConfigDict that starts from hpejax.config.base_config(METHOD).",
    )
    with config.unlocked():
        for key in RETIRED_KEYS:
            if key in config:
                del config[key]
    return config


def _require_keys(config: ConfigDict, path: Path) -> None:
    """A user's own config must have every key of its method's packaged one, as the method reads them all."""
    packaged = _CONFIGS / f"{config.method}.py"
    if packaged.resolve() == path.resolve():
        return
    defaults = _run_file(packaged, "") if packaged.is_file() else base_config(config.method)
    with config.unlocked():
        for section, key in OPTIONAL_KEYS:
            if key in defaults.get(section, {}) and key not in config.get(section, [key]):
                config[section][key] = defaults[section][key]
    present = dict(flattened(config.to_dict()))
    missing = [f"config.{key} = {value!r}" for key, value in flattened(defaults.to_dict()) if key not in present]
    require(not missing, f"{path} lacks keys that {config.method} needs. Add to get_config: {'; '.join(missing)}")


def _find(file: Path) -> Path:
    if file.is_file():
        require(file.suffix == ".py", f"{file}: `config=` takes a Python file, such as configs/canonpose.py.")
        return file
    packaged = {path.stem: path for path in sorted(_CONFIGS.glob("*.py"))}
    if file.parent in (Path(), Path("configs")) and file.stem in packaged:
        return packaged[file.stem]
    raise UserError(f"`config={file}`: no such file. {suggestion(file.stem, packaged)}")


def _override(config: ConfigDict, key: str, value: Any) -> None:
    keys = [known for known, _ in flattened(config.to_dict())]
    require(key in keys, f"`config.{key}` is not a key of this config. {suggestion(key, keys)}")
    parent, _, leaf = key.rpartition(".")
    section = config[parent] if parent else config
    kind = section.get_type(leaf)
    try:
        section[leaf] = _parse(value, kind) if isinstance(value, str) else value
    except (KeyError, SyntaxError, TypeError, ValueError) as error:
        raise UserError(f"`config.{key}` takes {_KINDS.get(kind, kind.__name__)}, not {value!r}.") from error


def _parse(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if kind is tuple:
        return tuple(ast.literal_eval(f"[{text.strip('()[]')}]"))
    return kind(text)
