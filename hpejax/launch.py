"""Trains a model. Run the same command again to resume.

  hpejax launch --config=configs/METHOD.py[:VARIANT] [--workdir=DIR] [--config.KEY=VALUE ...]

With no --config.data.train it trains on built-in synthetic data. The variant :smoke is a short trial, and :paper
is the published network and recipe. Add --help after --config to list that config's keys, and see the config
file for the variants that rerun a paper's tables.
"""

import signal
import sys
from collections.abc import Mapping

from absl import flags

from hpejax import cli, methods


def main(config_flags: cli.ConfigFlags) -> None:
    config = config_flags.load()

    # Late, so that --help and mistyped flags answer at once.
    from hpejax import training
    from hpejax.runtime import devices, hosts

    devices.Mesh().check_batch_size(config.batch_size, config.microbatches)  # Before any data is read.
    folder = training.RunFolder(cli.FLAGS.workdir or training.default_workdir(config), config)
    task = methods.make_task(config)
    with training.StopOnSignal() as stop:
        scores = training.train(task, config, folder, stop)
    if scores is None:
        sys.exit(128 + (stop.signal or signal.SIGTERM))  # The signal may have come to another process.
    if hosts.is_leader():
        print(_table(scores))
        print(f"\nThe model, scores and pictures are in {folder.path}")


def _table(scores: Mapping[str, float]) -> str:
    """Each score beside its baseline, if it has one."""
    lines = [f"\n{'':<24}{'model':>10}{'baseline':>10}"]
    for key in scores:
        if not key.startswith("baseline_"):
            values = [scores[name] for name in (key, f"baseline_{key}") if name in scores]
            lines.append(f"{key:<24}" + "".join(f"{v:>10}" if isinstance(v, int) else f"{v:>10.4g}" for v in values))
    return "\n".join(lines)


if __name__ == "__main__":
    declared = cli.ConfigFlags()
    flags.DEFINE_string("workdir", None, "The run's folder. By default one under runs/, named after the config.")
    cli.run(lambda: main(declared), __doc__, required=["config"], config=declared, cluster=True)
