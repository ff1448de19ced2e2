"""What the commands share: flags, help, messages, and errors without tracebacks."""

import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from absl import app, flags
from absl import logging as absl_logging
from ml_collections import ConfigDict

from hpejax import methods
from hpejax.cli.messages import FlagFormatter, with_flags
from hpejax.config import flattened, load_config
from hpejax.errors import UserError, cause_of, import_extra, require
from hpejax.options import Option
from hpejax.runtime import allocator, caches

FLAGS = flags.FLAGS

MODEL_HELP = "A run's folder, a stored model's folder, or the name of a shipped model."

_DEFINERS: dict[type, Callable[..., Any]] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_bool,
    list: flags.DEFINE_list,
}


def run(
    main: Callable[[], None],
    usage: str | None,
    *,
    required: Sequence[str],
    config: "ConfigFlags | None" = None,
    cluster: bool = False,
) -> NoReturn:
    """Runs an absl app whose flags are defined in the main module.

    Args:
        required: the flags that must be given.
        config: for an app that takes one.
        cluster: the app can run as several processes. Only the first of them speaks, unless another fails.
    """
    job = _ClusterFlags() if cluster else None

    def parse(argv: list[str]) -> list[str]:
        wants_help = [argument for argument in argv if argument in ("-h", "-help", "--help")]
        others = [argument for argument in argv if argument not in wants_help]
        _, *stray = FLAGS(config.take(others) if config else others)
        if wants_help:
            print(
                usage, "flags:" + FLAGS.main_module_help().partition(":")[2], config.help() if config else "", sep="\n"
            )
            sys.exit(0)
        require(not stray, f"Unexpected argument {' '.join(stray)}. Write flags as --name=value; see --help.")
        for flag in FLAGS.get_flags_for_module(sys.argv[0]):
            require(
                flag.present < 2 or isinstance(flag, flags.MultiFlag),
                f"--{flag.name} is given {flag.present} times. Give it once; several values take commas between them.",
            )
        for name in required:
            require(FLAGS[name].value, f"--{name} is required. {FLAGS[name].help}")
        if any("gs://" in argument for argument in others):
            import_extra("gcsfs", "gcs")
        return argv[:1]

    def quietly(_: list[str]) -> None:
        absl_logging.set_verbosity(absl_logging.WARNING)
        for library in (absl_logging.get_absl_logger(), *map(logging.getLogger, ("asyncio", "gcsfs"))):
            library.setLevel(logging.CRITICAL)  # These log a traceback for each error that is also raised.
        logger = logging.getLogger("hpejax")
        handler = logging.StreamHandler()
        handler.setFormatter(FlagFormatter())
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        caches.keep_compiled_programs(in_own_folder=not (job and job.is_wanted))
        if job and job.is_wanted and not job.connect():
            logger.setLevel(logging.ERROR)
        main()

    allocator.keep_freed_memory()
    # Other processes and Orbax write to a bucket too, so a remembered listing would be stale. fsspec reads this once,
    # as it is imported.
    os.environ.setdefault("FSSPEC_GCS_USE_LISTINGS_CACHE", "")
    try:
        app.run(quietly, flags_parser=parse)
    except flags.Error as error:
        sys.exit(f"error: {error}. See --help.".replace("?.", "?"))
    except (UserError, OSError) as error:
        sys.exit(f"error: {with_flags(str(error))}")
    except getattr(sys.modules.get("gcsfs.retry"), "HttpError", ()) as error:
        sys.exit(f"error: the bucket refused ({cause_of(error)}). Check its name, and your credentials.")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


class ConfigFlags:
    """--config, and the flags that override its keys."""

    def __init__(self) -> None:
        help_text = "The config file and variant, such as configs/canonpose.py:smoke."
        flags.DEFINE_string("config", None, help_text, module_name=sys.argv[0])
        self._overrides: dict[str, str] = {}

    def load(self) -> ConfigDict:
        return load_config(FLAGS.config, self._overrides)

    def take(self, argv: list[str]) -> list[str]:
        """Removes and keeps each --config.KEY=VALUE, --config.KEY VALUE, --config.KEY and --noconfig.KEY."""
        rest, pending = [], list(argv)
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
        if not FLAGS.config:
            return f"\nmethods: {', '.join(methods.NAMES)}"
        return "\nkeys:\n" + "\n".join(f"  --config.{key}={value}" for key, value in flattened(self.load().to_dict()))


class _ClusterFlags:
    def __init__(self) -> None:
        own: dict[str, Any] = {"module_name": sys.argv[0]}
        flags.DEFINE_bool("detect_cluster", False, "Find the other processes of a TPU pod or a Slurm job.", **own)
        flags.DEFINE_string("coordinator", None, "Or name them: HOST:PORT, where process 0 is to listen.", **own)
        flags.DEFINE_integer("processes", None, "How many there are.", lower_bound=1, **own)
        flags.DEFINE_integer("process_id", None, "Which of them this is, from 0.", lower_bound=0, **own)

    @property
    def is_wanted(self) -> bool:
        return FLAGS.detect_cluster or any(value is not None for value in self._named)

    def connect(self) -> bool:
        """Whether this process is the leader."""
        coordinator, processes, process_id = self._named
        require(
            FLAGS.detect_cluster or None not in self._named,
            "Give all of --coordinator, --processes and --process_id; or --detect_cluster.",
        )
        require(
            coordinator is None or re.fullmatch(r"\S+:\d+", coordinator),
            f"--coordinator takes HOST:PORT, such as 127.0.0.1:1234, not {coordinator}.",
        )
        require(not processes or (process_id or 0) < processes, f"--process_id counts from 0 to under {processes}.")

        from hpejax.runtime import hosts

        # What native code prints, as a CPU's collectives do, must not mix with the results.
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        hosts.connect(coordinator, processes, process_id, detect=FLAGS.detect_cluster)
        return hosts.is_leader()

    @property
    def _named(self) -> tuple[Any, ...]:
        return FLAGS.coordinator, FLAGS.processes, FLAGS.process_id


class MethodFlags:
    """The flags that methods declare for one command. A model accepts only those of its own method."""

    def __init__(self, command: str) -> None:
        declared: dict[str, Sequence[Option]] = {
            method: getattr(methods.module(method), f"{command.upper()}_OPTIONS", ()) for method in methods.NAMES
        }
        self._declared = {method: {option.name for option in options} for method, options in declared.items()}
        self._options = {option.name: option for options in declared.values() for option in options}
        for name, option in self._options.items():
            users = ", ".join(method for method, names in self._declared.items() if name in names)
            _DEFINERS[option.kind](name, None, f"{with_flags(option.help)} [{users}]", module_name=sys.argv[0])

    def given(self, method: str) -> dict[str, Any]:
        values = {name: FLAGS[name].value for name in self._options if FLAGS[name].present}
        for name in values:
            require(name in self._declared[method], f"--{name} does not apply to a {method} model. Leave it out.")
        return values
