"""Trains a model. Run the same command again to resume.

  python -m hpejax.launch --config=configs/METHOD.py[:VARIANT] [--workdir=DIR] [--config.KEY=VALUE ...]

With no --config.data.train it trains on built-in synthetic data. The variant :smoke takes seconds, and :paper
is the published network and recipe. Add --help after --config to list that config's keys.
"""

import sys
from collections.abc import Mapping

from absl import flags

from hpejax import cli, methods
from hpejax.config import flattened, load_config

_overrides: dict[str, str] = {}


def main() -> None:
    config = load_config(cli.FLAGS.config, _overrides)

    from hpejax import training  # Late, so that --help and mistyped flags answer at once.

    folder = training.RunFolder(cli.FLAGS.workdir or training.default_workdir(config), config)
    task = methods.make_task(config)
    with training.StopOnSignal() as stop:
        scores = training.train(task, config, folder, stop)
    if scores is None:
        sys.exit(128 + stop.signal)
    print(_table(scores))
    print(f"\nThe model, scores and pictures are in {folder.path}")


def _table(scores: Mapping[str, float]) -> str:
    lines = [f"\n{'':<24}{'model':>10}{'baseline':>10}"]
    for key in scores:
        if not key.startswith("baseline_"):
            values = [scores[name] for name in (key, f"baseline_{key}") if name in scores]
            lines.append(f"{key:<24}" + "".join(f"{v:>10}" if isinstance(v, int) else f"{v:>10.4g}" for v in values))
    return "\n".join(lines)


def _take_overrides(argv: list[str]) -> list[str]:
    """Moves each --config.KEY=VALUE, --config.KEY VALUE, --config.KEY and --noconfig.KEY into `_overrides`."""
    rest, pending = [], list(argv)
    while pending:
        argument = pending.pop(0)
        name, equals, value = argument.partition("=")
        if name.startswith("--noconfig.") and not equals:
            _overrides[name.removeprefix("--noconfig.")] = "false"
        elif name.startswith("--config."):
            if not equals:
                value = pending.pop(0) if pending and not pending[0].startswith("--") else "true"
            _overrides[name.removeprefix("--config.")] = value
        else:
            rest.append(argument)
    return rest


def _config_keys() -> str:
    if not cli.FLAGS.config:
        return f"\nmethods: {', '.join(methods.NAMES)}"
    settings = flattened(load_config(cli.FLAGS.config, _overrides).to_dict())
    return "\nkeys:\n" + "\n".join(f"  --config.{key}={value}" for key, value in settings)


if __name__ == "__main__":
    flags.DEFINE_string("config", None, "The config file and variant, such as configs/canonpose.py:smoke.")
    flags.DEFINE_string("workdir", None, "The run's folder. By default one under runs/, named after the config.")
    cli.run(main, __doc__, required=["config"], take_arguments=_take_overrides, more_help=_config_keys)
