"""Flags, help and errors as the user sees them. Only this package and the commands know a flag's name."""

from hpejax.cli.app import FLAGS, MODEL_HELP, run
from hpejax.cli.config_flags import ConfigFlags
from hpejax.cli.method_flags import MethodFlags

__all__ = ["FLAGS", "MODEL_HELP", "ConfigFlags", "MethodFlags", "run"]
