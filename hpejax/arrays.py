"""What the public array functions share: jit, shape checks, float32, safe division and a solver."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import jaxtyping
from jaxtyping import Array, Float

Function = TypeVar("Function", bound=Callable[..., Any])
Scalar = float | Float[Array, ""]


def array_function(function: Function) -> Function:
    """Jits a function and holds its arguments to their annotations.

    An argument of the wrong shape is refused by name. `Float` arguments are promoted to at least float32 and
    matrix products run at full precision, whatever the caller's networks use. Arguments that are
    annotated as neither arrays nor pytrees are static. The checks happen while tracing, so a compiled call
    pays nothing.
    """
    signature = inspect.signature(function)
    array_types = {
        name: option
        for name, parameter in signature.parameters.items()
        for option in typing.get_args(parameter.annotation) or [parameter.annotation]
        if inspect.isclass(option) and issubclass(option, jaxtyping.AbstractArray)
    }

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        accepted = ""
        with jaxtyping.jaxtyped("context"):
            for name, array_type in array_types.items():
                if arguments.get(name) is None:
                    continue
                value = jnp.asarray(arguments[name])
                if "float32" in array_type.dtypes:
                    value = value.astype(jnp.promote_types(value.dtype, jnp.float32))
                if not isinstance(value, array_type):
                    raise ValueError(
                        f"{function.__name__}: `{name}` must be {array_type.__name__}, "
                        f"but is {value.dtype} of shape {value.shape}{accepted}"
                    )
                arguments[name] = value
                accepted += f"; `{name}` has shape {value.shape}"
        with jax.default_matmul_precision("highest"):
            return function(**arguments)

    static = [
        name
        for name, parameter in signature.parameters.items()
        if name not in array_types and not _is_pytree_class(parameter.annotation)
    ]
    return typing.cast(Function, jax.jit(checked, static_argnames=static))


def _is_pytree_class(annotation: Any) -> bool:
    return type(annotation) is type and annotation not in (tuple, list, dict) and jax.tree_util.is_tree_node(annotation)


def safe_sqrt(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The square root, with slope 0 in place of infinity at 0."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


def safe_norm(vectors: Float[Array, "*batch D"]) -> Float[Array, "*batch"]:
    """The length of each vector, with gradient 0 at the zero vector."""
    return safe_sqrt(jnp.sum(vectors**2, axis=-1))


def safe_unit(vectors: Float[Array, "*batch D"]) -> Float[Array, "*batch D"]:
    """Each vector scaled to length 1. The zero vector stays."""
    return safe_divide(vectors, safe_norm(vectors)[..., None])


def safe_divide(numerator: Array, denominator: Array) -> Array:
    """The quotient, or 0 where the denominator is 0."""
    return numerator * jnp.where(denominator == 0, 0, 1 / jnp.where(denominator == 0, 1, denominator))


def weighted_mean(
    values: Array, weights: Array, axis: int | tuple[int, ...] | None = None, keepdims: bool = False
) -> Array:
    """The weighted mean, or 0 where every weight is 0. Values of weight 0 may be NaN."""
    values, weights = jnp.broadcast_arrays(values, weights.astype(values.dtype))
    total = jnp.sum(jnp.where(weights == 0, 0, values) * weights, axis, keepdims=keepdims)
    return safe_divide(total, jnp.sum(weights, axis, keepdims=keepdims))


def solve_positive(matrix: Float[Array, "N N"], right: Float[Array, " N"]) -> Float[Array, " N"]:
    """Gauss-Jordan elimination, as jaxlib's batched LAPACK calls can deadlock on several CPU devices."""

    def eliminate(pivot: Array, rows: Array) -> Array:
        row = rows[pivot] / rows[pivot, pivot]
        return jnp.where(jnp.arange(len(rows))[:, None] == pivot, row, rows - rows[:, pivot, None] * row)

    return jax.lax.fori_loop(0, len(right), eliminate, jnp.column_stack([matrix, right]))[:, -1]
