"""One trainer for every task."""

from hpejax.training.run_folder import RunFolder, default_workdir
from hpejax.training.signals import StopOnSignal
from hpejax.training.trainer import train

__all__ = ["RunFolder", "StopOnSignal", "default_workdir", "train"]
