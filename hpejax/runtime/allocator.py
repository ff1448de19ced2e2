"""A setting of the C library that speeds up JAX on a CPU. Only the commands apply it, never the library."""

import ctypes
import importlib.util
import platform

# The numbers of `mallopt`'s parameters in glibc.
_TRIM_THRESHOLD = -1
_MMAP_MAX = -4
_ARENA_MAX = -8


def keep_freed_memory() -> None:
    """Call it before JAX starts its threads.

    XLA frees a step's scratch memory every time, and glibc hands large blocks back to the system. Faulting them in
    again takes up to 40% of the step. With an accelerator that memory is not the host's, so nothing is changed.
    """
    if platform.libc_ver()[0] == "glibc" and not any(map(importlib.util.find_spec, ("jax_plugins", "libtpu"))):
        for setting, value in ((_TRIM_THRESHOLD, 2**31 - 1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(setting, value)
