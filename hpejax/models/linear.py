"""A dense layer whose products may run in bfloat16, while its sums and its result stay float32."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models import cpu
from hpejax.models.platforms import by_platform


def matmul(x: Float[Array, "N I"], kernel: Float[Array, "I O"], dtype: DTypeLike) -> Float[Array, "N O"]:
    """x @ kernel, with the operands rounded to `dtype` and the sums in float32."""
    if dtype == jnp.float32:
        return x @ kernel
    return by_platform(
        x,
        kernel,
        cpu=lambda x, kernel: cpu.matmul(x, kernel, dtype),
        default=lambda x, kernel: _widening_matmul(x.astype(dtype), kernel.astype(dtype)),
    )


@jax.custom_jvp
def _widening_matmul(x: Array, kernel: Array) -> Array:
    return jnp.matmul(x, kernel, preferred_element_type=jnp.float32)


@_widening_matmul.defjvp
def _widening_matmul_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # The plain product's derivative keeps the gradient's two products in the operands' type, and so on the fast units.
    _, tangent = jax.jvp(jnp.matmul, primals, tangents)
    return _widening_matmul(*primals), tangent.astype(jnp.float32)


class Linear(nn.Module):
    """It has the variables of `nn.Dense`. Its product runs in `dtype`."""

    features: int
    dtype: DTypeLike = jnp.float32
    kernel_init: nn.initializers.Initializer = nn.initializers.variance_scaling(1.0, "fan_in", "uniform")

    @nn.compact
    def __call__(self, x: Float[Array, "*batch I"]) -> Float[Array, "*batch O"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        rows = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
        product = matmul(rows, kernel, self.dtype)
        return (product + self.param("bias", nn.initializers.zeros, (self.features,))).reshape(*x.shape[:-1], -1)
