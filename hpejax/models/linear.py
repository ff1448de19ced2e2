"""A dense layer whose products may run in bfloat16, while its sums and its result stay float32."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.platforms import cpu_optimization_barrier

_TALL = 4096  # With more rows, transposing them costs more than the faster product saves.


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(
    x: Float[Array, "*batch N I"], kernel: Float[Array, "*batch I O"], dtype: DTypeLike
) -> Float[Array, "*batch N O"]:
    """Autodiff would multiply a float32 cotangent, which forgoes the fast kernels for two of the three products."""
    return _product(x.astype(dtype), kernel.astype(dtype))


def _product(left: Array, right: Array, axes: str = "...ni,...io->...no") -> Array:
    return cpu_optimization_barrier(jnp.einsum(axes, left, right, preferred_element_type=jnp.float32))


def _transposed(matrix: Array) -> Array:
    """Not folded into a product, as a CPU has no bfloat16 kernel for a transposed left side."""
    turned = matrix.mT.astype(jnp.float32)
    if jax.device_count() > 1:  # Flattening it would gather its rows from all devices.
        return turned
    return cpu_optimization_barrier(turned.ravel()).reshape(turned.shape)


def _forward(x: Array, kernel: Array, dtype: DTypeLike) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = x.astype(dtype), kernel.astype(dtype)
    return _product(x, kernel), (x, kernel)


def _backward(dtype: DTypeLike, operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    (x, kernel), cotangent = operands, cotangent.astype(dtype)
    if dtype == jnp.float32 and x.shape[-2] > _TALL:
        for_kernel = _product(x, cotangent, "...ni,...no->...io")
    elif x.shape[-1] <= cotangent.shape[-1]:
        for_kernel = _product(_transposed(x).astype(dtype), cotangent)
    else:
        for_kernel = _transposed(_product(_transposed(cotangent).astype(dtype), x))
    return _product(cotangent, kernel, "...no,...io->...ni"), for_kernel


matmul.defvjp(_forward, _backward)


class Linear(nn.Module):
    features: int
    dtype: DTypeLike = jnp.float32
    kernel_init: nn.initializers.Initializer = nn.initializers.variance_scaling(1.0, "fan_in", "uniform")

    @nn.compact
    def __call__(self, x: Float[Array, "*batch I"]) -> Float[Array, "*batch O"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        rows = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
        product = rows @ kernel if self.dtype == jnp.float32 else matmul(rows, kernel, self.dtype)
        return (product + self.param("bias", nn.initializers.zeros, (self.features,))).reshape(*x.shape[:-1], -1)
