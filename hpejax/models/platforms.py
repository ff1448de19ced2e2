"""Code that has one form for a CPU and another for accelerators."""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array

# Trace inside `with portable(True):` for a program that is lowered for other platforms than this machine's.
portable = jax.make_user_context(False)


def by_platform(*arguments: Any, cpu: Callable[..., Any], default: Callable[..., Any]) -> Any:
    """It chooses while tracing if it can: inside a branch, a CPU's convolutions have 30 times slower gradients."""
    if portable.value:
        return jax.lax.platform_dependent(*arguments, cpu=cpu, default=default)
    return (cpu if jax.default_backend() == "cpu" else default)(*arguments)


def cpu_optimization_barrier(array: Array) -> Array:
    """A CPU's compiler stores this array, rather than fuse its making into each use."""
    return by_platform(array, cpu=jax.lax.optimization_barrier, default=lambda array: array)
