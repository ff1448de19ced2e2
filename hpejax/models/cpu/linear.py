"""A matrix product whose gradient is laid out for the CPU's fast kernels."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

_MAX_TRANSPOSED_ROWS = 4096  # With more, transposing them costs more than the faster product saves.


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(
    x: Float[Array, "*batch N I"], kernel: Float[Array, "*batch I O"], dtype: DTypeLike
) -> Float[Array, "*batch N O"]:
    """x @ kernel, with the operands rounded to `dtype` and the sums in float32.

    Autodiff would multiply a float32 cotangent, which forgoes the fast kernels for two of the three products.
    """
    return _product(x.astype(dtype), kernel.astype(dtype))


def _product(left: Array, right: Array, axes: str = "...ni,...io->...no") -> Array:
    return jax.lax.optimization_barrier(jnp.einsum(axes, left, right, preferred_element_type=jnp.float32))


def _transposed(matrix: Array) -> Array:
    """Stored, and not folded into a product, as a CPU has no bfloat16 kernel for a transposed left side."""
    # The reshapes keep the compiler from widening the product to float32. Flattening would gather the devices' rows.
    return jax.lax.optimization_barrier(matrix.mT.astype(jnp.float32)[..., None])[..., 0]


def _forward(x: Array, kernel: Array, dtype: DTypeLike) -> tuple[Array, tuple[Array, Array]]:
    x = x.astype(dtype)
    kernel = kernel.astype(dtype)
    return _product(x, kernel), (x, kernel)


def _backward(dtype: DTypeLike, operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, kernel = operands
    cotangent = cotangent.astype(dtype)
    if dtype == jnp.float32 and x.shape[-2] > _MAX_TRANSPOSED_ROWS:
        kernel_gradient = _product(x, cotangent, "...ni,...no->...io")
    elif x.shape[-1] <= cotangent.shape[-1]:
        kernel_gradient = _product(_transposed(x).astype(dtype), cotangent)
    else:
        kernel_gradient = _transposed(_product(_transposed(cotangent).astype(dtype), x))
    return _product(cotangent, kernel, "...no,...io->...ni"), kernel_gradient


matmul.defvjp(_forward, _backward)
