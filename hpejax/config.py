"""Configs: the keys that every method has, and reading `FILE.py[:VARIANT]` with its overrides."""

import ast
import functools
import math
import runpy
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict, config_dict

from hpejax.errors import UserError, require, suggestion

_PACKAGE = Path(__file__).parent
# A wheel carries the configs inside the package; a checkout has them beside it.
_CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

# These leave the result as it is, so they may change between the launches of one run.
FREE_KEYS = ("checkpoint_every", "shard_state", "remat", "tensorboard", "profile", "newer_keys")

_POSITIVE_KEYS = ("steps", "epochs", "batch_size", "microbatches", "log_every", "checkpoint_every")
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
    """Applies the named variant, if any, to a default config."""
    if variant:
        require(variant in variants, f"`config=` has no variant :{variant}. {suggestion(variant, variants)}")
        variants[variant](config)
    return config


def expect(config: ConfigDict, name: str, *layout: str, given: tuple[str, ...] = ()) -> None:
    """Makes a variant refuse to start without these keys, or on data that lacks one of these glob patterns."""
    config.expects = ConfigDict({"name": name, "layout": layout, "given": ("data.train", *given)})


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Runs a config file and applies overrides.

    Args:
        name: `FILE.py[:VARIANT]`. `canonpose` and `configs/canonpose.py` find the packaged file from anywhere.
        overrides: values by dotted key. Text is converted to the key's type.
    """
    file, colon, variant = name.rpartition(":")
    if not colon or Path(variant).suffix:
        file, variant = name, ""
    namespace = runpy.run_path(str(_find(Path(file))))
    require("get_config" in namespace, f"{file}: a config file must define get_config(variant).")
    config = namespace["get_config"](*[variant] if variant else [])
    _add_newer_keys(config)
    overrides = overrides or {}
    for key, other in (("steps", "epochs"), ("epochs", "steps")):
        if key in overrides:
            config[other] = None
    for key, value in overrides.items():
        _override(config, key, value)
    require((config.steps is None) != (config.epochs is None), "Set one of `config.steps` and `config.epochs`.")
    for key in _POSITIVE_KEYS:
        require(config[key] is None or config[key] > 0, f"`config=`.{key} must be positive, not {config[key]}.")
    require(0 <= config.seed < 2**31, f"`config.seed` must be from 0 to {2**31 - 1}, not {config.seed}.")
    return config.lock()


def steps_for(config: ConfigDict, examples: float) -> int:
    """`steps`; or as many as pass `epochs` times over so many examples."""
    return config.steps or math.ceil(config.epochs * examples / config.batch_size)


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested settings, by dotted key."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@functools.cache
def newer_keys(method: str) -> dict[str, Any]:
    """The keys that were added after a method's release, with the defaults that keep its earlier behaviour."""
    packaged = _CONFIGS / f"{method}.py"
    usual = runpy.run_path(str(packaged))["get_config"]() if packaged.is_file() else base_config(method)
    return {key: usual[key] for key in ("microbatches", *usual.get("newer_keys", ()))}


def _add_newer_keys(config: ConfigDict) -> None:
    """A config that was written for an earlier release gets the keys added since."""
    with config.unlocked():
        for key, value in newer_keys(config.method).items():
            *sections, leaf = key.split(".")
            section = config
            for name in sections:
                section[name] = section = section.get(name, ConfigDict())
            section[leaf] = section.get(leaf, value)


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
    require(key in keys, f"`config=`.{key} is not a key of this config. {suggestion(key, keys)}")
    parent, _, leaf = key.rpartition(".")
    section = config[parent] if parent else config
    kind = section.get_type(leaf)
    try:
        section[leaf] = _parse(value, kind) if isinstance(value, str) else value
    except (KeyError, SyntaxError, TypeError, ValueError) as error:
        raise UserError(f"`config=`.{key} takes {_KINDS.get(kind, kind.__name__)}, not {value!r}.") from error


def _parse(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if kind is tuple:
        return tuple(ast.literal_eval(f"[{text.strip('()[]')}]"))
    return kind(text)
