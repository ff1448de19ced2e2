"""What is kept from run to run only to save time. All of it is safe to delete."""

import os
import warnings
from pathlib import Path

import platformdirs

_MAX_COMPILED_BYTES = 2**31


def folder() -> Path:
    """`HPEJAX_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("HPEJAX_CACHE") or platformdirs.user_cache_dir("hpejax"))


def keep_compiled_programs(*, in_own_folder: bool) -> None:
    """Call it before JAX is imported. The user's own settings of JAX's cache come first.

    Args:
        in_own_folder: use `folder` if none is set. Hosts must not, as they have to agree on what is cached.
    """
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    if in_own_folder and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder() / "compiled")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MAX_COMPILED_BYTES))
        # A full disk, or an entry that a kill cut short, costs only the time to compile again.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
