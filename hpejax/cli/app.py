"""Runs a command: parses its flags, sets up the process, and exits with its status."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from absl import app, flags

from hpejax.cli import failures, logs
from hpejax.cli.cluster_flags import ClusterFlags
from hpejax.cli.config_flags import ConfigFlags
from hpejax.errors import import_extra, require
from hpejax.runtime import allocator, caches

FLAGS = flags.FLAGS

MODEL_HELP = "The model: a run's folder, a stored model's folder, or the name of a shipped model."

_HELP_FLAGS = ("-h", "-help", "--help")


def run(
    main: Callable[[], None],
    usage: str | None,
    *,
    required: Sequence[str],
    config: ConfigFlags | None = None,
    cluster: bool = False,
) -> NoReturn:
    """Runs an absl app whose flags are defined in the main module.

    Args:
        main: does the work, once the flags are parsed.
        usage: what --help prints above the flags.
        required: the flags that must be given.
        config: for an app that takes one.
        cluster: the app can run as several processes. Only the first of them logs, unless another fails.
    """
    cluster_flags = ClusterFlags() if cluster else None
    flags.DEFINE_bool("traceback", False, "On an error, show its traceback and its causes.", module_name=sys.argv[0])

    def start(_: list[str]) -> None:
        logs.start()
        job = cluster_flags if cluster_flags and cluster_flags.is_wanted else None
        caches.keep_compiled_programs(in_own_folder=job is None)
        if job and not job.connect():
            logs.show_only_errors()
        main()

    allocator.keep_freed_memory()
    # Other processes and Orbax write to a bucket too, so a remembered listing would be stale. fsspec reads this once,
    # as it is imported.
    os.environ.setdefault("FSSPEC_GCS_USE_LISTINGS_CACHE", "")
    try:
        app.run(start, flags_parser=lambda argv: _parse(argv, usage, required, config))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        failures.report(error, show_traceback=bool(FLAGS["traceback"].value))
        sys.exit(1)


def _parse(argv: list[str], usage: str | None, required: Sequence[str], config: ConfigFlags | None) -> list[str]:
    """Parses and checks the flags, or prints the help and exits. Returns the program's name, as absl expects."""
    arguments = [argument for argument in argv if argument not in _HELP_FLAGS]
    _, *stray = FLAGS(config.take(arguments) if config else arguments)
    if arguments != argv:
        print(usage)
        print("flags:" + FLAGS.main_module_help().partition(":")[2])
        if config:
            print(config.help())
        sys.exit(0)
    require(not stray, f"Unexpected argument {' '.join(stray)}. Write flags as --name=value; see --help.")
    for flag in FLAGS.get_flags_for_module(sys.argv[0]):
        require(
            flag.present < 2 or isinstance(flag, flags.MultiFlag),
            f"--{flag.name} is given {flag.present} times. Give it once; several values take commas between them.",
        )
    for name in required:
        require(FLAGS[name].value, f"--{name} is required. {FLAGS[name].help}")
    if any("gs://" in argument for argument in arguments):
        import_extra("gcsfs", "gcs")
    return argv[:1]
