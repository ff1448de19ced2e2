"""The choice between a portable operation and its kernel in `hpejax.models.cpu`."""

from collections.abc import Callable
from typing import TypeVar

import jax
from jaxtyping import Array

Result = TypeVar("Result")

# Trace inside `with portable(True):` for a program that is lowered for other platforms than this machine's.
portable = jax.make_user_context(False)


def by_platform(*arrays: Array, cpu: Callable[..., Result], default: Callable[..., Result]) -> Result:
    """`cpu(*arrays)` on a CPU, and `default(*arrays)` elsewhere.

    It chooses while tracing if it can: inside a branch, a CPU's convolutions have 30 times slower gradients.
    """
    if portable.value:
        return jax.lax.platform_dependent(*arrays, cpu=cpu, default=default)
    return (cpu if jax.default_backend() == "cpu" else default)(*arrays)
