"""The portable operations and the CPU's kernels give the same results."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from hpejax import arrays
from hpejax.models import ViT
from hpejax.models.attention import attend
from hpejax.models.linear import matmul
from hpejax.models.platforms import portable


@pytest.mark.parametrize("shape", [(3, 5, 7), (300, 256, 64), (300, 64, 256)])
def test_bfloat16_products_have_the_gradients_of_plain_ones(shape, random, platform):
    x, kernel, weights = (random.normal(size=size).astype("f") for size in (shape[:2], shape[1:], shape[::2]))
    gradient = jax.grad(lambda x, kernel: (matmul(x, kernel, jnp.bfloat16) * weights).sum(), (0, 1))
    for found, exact in zip(jax.jit(gradient)(x, kernel), (weights @ kernel.T, x.T @ weights), strict=True):
        np.testing.assert_allclose(found, exact, atol=0.02 * np.abs(exact).max())


def test_bfloat16_products_are_summed_in_float32_and_no_operand_is_widened(random, platform):
    x = random.normal(size=(64, 64)).astype(jnp.bfloat16).astype("f")
    step = jax.value_and_grad(lambda x: matmul(x, x, jnp.bfloat16).sum())
    np.testing.assert_allclose(matmul(x, x, jnp.bfloat16), x @ x, atol=1e-4)
    products = [equation for equation in jax.make_jaxpr(step)(x).eqns if equation.primitive.name == "dot_general"]
    assert {operand.aval.dtype for product in products for operand in product.invars} == {np.dtype(jnp.bfloat16)}


@pytest.mark.parametrize("tokens", [20, 600], ids=["stored", "rematerialised"])
def test_attention_has_the_plain_values_and_gradient(random, platform, tokens):
    def plain(qkv, softmax):
        q, k, v = qkv.reshape(3, 2, tokens, 2, 64).swapaxes(2, 3)
        return (softmax(q @ k.mT / 8, axis=-1) @ v).swapaxes(1, 2).reshape(2, tokens, 128)

    def gradient(attention):
        return jax.jit(jax.grad(lambda qkv: (attention(qkv) ** 2).sum()))(qkv)

    qkv = random.normal(size=(3, 2, tokens, 128)).astype("f")
    np.testing.assert_allclose(attend(*qkv, 2), plain(qkv, softmax), atol=1e-5)
    expected = gradient(lambda qkv: plain(qkv, jax.nn.softmax))
    chex.assert_trees_all_close(gradient(lambda qkv: attend(*qkv, 2)), expected, atol=1e-5)


def hybrid(images):
    """A network with convolutions, batch norms, bfloat16 products and attention; and its abstract variables."""
    network = ViT(depth=1, width=8, patch=4, stem=True, dtype=jnp.bfloat16)
    variables = jax.eval_shape(lambda: network.init(jax.random.key(0), jnp.zeros((1, *images.shape[-3:])), False))
    return network, variables


@pytest.mark.parametrize("platform", ["gpu"], indirect=True)
def test_off_the_cpu_a_network_has_a_forward_mode(platform):
    images = jax.ShapeDtypeStruct((2, 8, 8, 3), jnp.float32)
    network, variables = hybrid(images)

    def tangent(variables, images):
        return jax.jvp(lambda x: network.apply(variables, x, True, mutable="batch_stats")[0], (images,), (images,))[1]

    assert "custom_vjp" not in str(jax.make_jaxpr(tangent)(variables, images))
    assert "optimization_barrier" not in jax.jit(tangent).lower(variables, images).as_text()


def test_one_program_holds_every_platforms_operations_for_any_batch():
    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 1, 8, 8, 3"), jnp.float32)
    network, variables = hybrid(images)
    with portable(True):
        infer = jax.jit(jax.vmap(lambda variables, images: network.apply(variables, images, False), (None, 0)))
        program = jax.export.export(infer, platforms=("cpu", "cuda", "tpu"))(variables, images)
    assert program.out_avals[0].shape[1:] == (1, 2, 2, 8)


def test_both_solvers_solve_and_a_cpu_calls_no_lapack(random):
    factor = random.normal(size=(12, 40)).astype("f")
    matrix = factor @ factor.T
    right = random.normal(size=12).astype("f")
    for solve in (arrays.solve_positive, arrays._solve_by_cholesky):
        np.testing.assert_allclose(solve(matrix, right), np.linalg.solve(matrix, right), atol=1e-5)
    traced = jax.jit(arrays.solve_positive).trace(matrix, right)
    assert "lapack" not in traced.lower(lowering_platforms=("cpu",)).as_text()
    assert "cholesky" in traced.lower(lowering_platforms=("tpu",)).as_text()
