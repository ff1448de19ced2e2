"""What the public array functions share: jit, shape checks, float32, safe division and a solver."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
from jaxtyping import Array, Float, Int

Function = TypeVar("Function", bound=Callable[..., Any])
Scalar = float | Float[Array, ""]


def array_function(function: Function) -> Function:
    """Jits a function and checks argument shapes against the annotations.

    An argument of the wrong shape is refused by name. `Float` arguments are promoted to one type of at least
    float32, which the results keep, and matrix products run at full precision. Arguments that are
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
        arrays = {name: jnp.asarray(arguments[name]) for name in array_types if arguments.get(name) is not None}
        floats = [name for name in arrays if "float32" in array_types[name].dtypes]
        dtype = _float_type([arrays[name] for name in floats])
        accepted = ""
        with jaxtyping.jaxtyped("context"):
            for name, value in arrays.items():
                arguments[name] = value.astype(dtype) if name in floats else value
                if not isinstance(arguments[name], array_types[name]):
                    raise ValueError(
                        f"{function.__name__}: `{name}` must be {array_types[name].__name__}, "
                        f"but is {arguments[name].dtype} of shape {value.shape}{accepted}"
                    )
                accepted += f"; `{name}` has shape {value.shape}"
        with jax.default_matmul_precision("highest"):
            result = function(**arguments)
        # With x64 on, any constant in the function would otherwise widen a float32 result.
        return jax.tree.map(lambda leaf: leaf.astype(dtype) if leaf.dtype.kind == "f" else leaf, result)

    static = [
        name
        for name, parameter in signature.parameters.items()
        if name not in array_types and not _is_pytree_class(parameter.annotation)
    ]
    return typing.cast(Function, jax.jit(checked, static_argnames=static))


def _float_type(arrays: Sequence[Array]) -> np.dtype:
    """At least float32. Python numbers count only where there is nothing else."""
    typed = [array for array in arrays if not array.weak_type]
    return jnp.result_type(jnp.float32, *(array.dtype for array in typed or arrays))


def joint_indices(name: str, indices: Sequence[Any], joints: int) -> Int[np.ndarray, "..."]:
    """Static indices as an array. JAX itself would clamp one that is out of range to the last joint."""
    array = np.asarray(indices)
    if array.size and (array.dtype.kind not in "iu" or array.min() < -joints or array.max() >= joints):
        raise ValueError(f"`{name}` must hold indices of the {joints} joints, but is {indices}")
    return array.astype(int)


def limb_indices(limbs: Sequence[tuple[int, int]], joints: int) -> Int[np.ndarray, "L 2"]:
    """`joint_indices` for pairs of joints."""
    array = joint_indices("limbs", limbs, joints)
    if array.shape[1:] != (2,):
        raise ValueError(f"`limbs` must hold one or more pairs of joints, but is {limbs}")
    return array


def _is_pytree_class(annotation: Any) -> bool:
    return type(annotation) is type and annotation not in (tuple, list, dict) and jax.tree_util.is_tree_node(annotation)


def safe_sqrt(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The square root, with derivative 0 in place of infinity at 0."""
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
    """The x of matrix @ x = right, for a symmetric positive definite matrix."""
    return jax.lax.platform_dependent(matrix, right, cpu=_solve_by_elimination, default=_solve_by_cholesky)


def _solve_by_cholesky(matrix: Float[Array, "N N"], right: Float[Array, " N"]) -> Float[Array, " N"]:
    return jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(matrix), right)


def _solve_by_elimination(matrix: Float[Array, "N N"], right: Float[Array, " N"]) -> Float[Array, " N"]:
    """Gauss-Jordan, as jaxlib's batched LAPACK calls can deadlock on several CPU devices."""

    def eliminate(pivot: Array, rows: Array) -> Array:
        row = rows[pivot] / rows[pivot, pivot]
        return jnp.where(jnp.arange(len(rows))[:, None] == pivot, row, rows - rows[:, pivot, None] * row)

    return jax.lax.fori_loop(0, len(right), eliminate, jnp.column_stack([matrix, right]))[:, -1]
