"""--config, and the flags that override its keys.

`ml_collections.config_flags` knows neither packaged configs by name, nor lists such as 5,6, nor the nearest key.
"""

import sys

from absl import flags
from ml_collections import ConfigDict

from hpejax import methods
from hpejax.config import flattened, load_config


class ConfigFlags:
    """Defines --config. Give it to `run`, which lets it take each --config.KEY before absl parses the rest."""

    def __init__(self) -> None:
        help_text = "The config file and variant, such as configs/canonpose.py:smoke."
        flags.DEFINE_string("config", None, help_text, module_name=sys.argv[0])
        self._overrides: dict[str, str] = {}

    def load(self) -> ConfigDict:
        """The config with its overrides."""
        return load_config(flags.FLAGS.config, self._overrides)

    def take(self, argv: list[str]) -> list[str]:
        """Keeps each --config.KEY=VALUE, --config.KEY VALUE, --config.KEY and --noconfig.KEY, and returns the rest."""
        rest = []
        pending = list(argv)
        while pending:
            argument = pending.pop(0)
            name, equals, value = argument.partition("=")
            if name.startswith("--noconfig.") and not equals:
                self._overrides[name.removeprefix("--noconfig.")] = "false"
            elif name.startswith("--config."):
                if not equals:
                    value = pending.pop(0) if pending and not pending[0].startswith("--") else "true"
                self._overrides[name.removeprefix("--config.")] = value
            else:
                rest.append(argument)
        return rest

    def help(self) -> str:
        """The config's keys and values; or the methods, if no config is given."""
        if not flags.FLAGS.config:
            return f"\nmethods: {', '.join(methods.NAMES)}"
        return "\nkeys:\n" + "\n".join(f"  --config.{key}={value}" for key, value in flattened(self.load().to_dict()))
