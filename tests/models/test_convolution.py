import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from flax import linen as nn
from scipy.ndimage import correlate

from hpejax.models import convolution, linear, winograd
from hpejax.models.convolution import convolve, convolve_natively, convolve_on_cpu, convolve_upsampling, max_pool
from hpejax.models.normalization import BatchNorm


@pytest.mark.parametrize(
    ("window", "strides", "depthwise"),
    [
        ((3, 3, 3), (1, 1, 1), False),
        ((1, 3, 3), (2, 2, 2), False),
        ((1, 7, 7), (1, 2, 2), False),
        ((7, 1, 1), (4, 1, 1), False),
        ((1, 1, 1), (2, 2, 2), False),
        ((3, 3, 3), (1, 2, 2), True),
        ((5, 1, 1), (1, 1, 1), True),
        ((1, 1), (2, 2), False),
        ((3, 3), (1, 1), False),
    ],
)
def test_the_cpu_forms_give_the_native_values_and_gradients(random, monkeypatch, window, strides, depthwise):
    monkeypatch.setattr(convolution, "_CACHED_PLACES", 300)
    monkeypatch.setattr(linear, "_TALL", 30)
    monkeypatch.setattr(winograd, "_MIN_CHANNELS", 4)
    monkeypatch.setattr(winograd, "_MIN_PLACES", 1)
    x = random.normal(size=(2, *(8, 7, 6)[: len(window)], 4)).astype(np.float32)
    kernel = random.normal(size=(*window, 1 if depthwise else 4, 4)).astype(np.float32)

    def with_gradients(convolve):
        y, backward = jax.vjp(lambda x, kernel: convolve(x, kernel, strides), x, kernel)
        return y, *backward(jax.numpy.cos(y))

    with jax.default_matmul_precision("highest"):
        fast, native = (
            jax.jit(with_gradients, static_argnums=0)(form) for form in (convolve_on_cpu, convolve_natively)
        )
    for found, expected in zip(fast, native, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-3)
    direct = sum(
        correlate(x[0, ..., channel], kernel[..., channel, 0], mode="constant") for channel in range(kernel.shape[-2])
    )
    np.testing.assert_allclose(fast[0][0, ..., 0], direct[tuple(slice(None, None, s) for s in strides)], atol=1e-4)


def test_a_wide_layer_goes_through_winograds_form_and_keeps_five_digits(random):
    x, kernel = random.normal(size=(2, 9, 14, 96)).astype("f"), random.normal(size=(3, 3, 96, 64)).astype("f")
    assert (winograd.suits(x, kernel, (1, 1)), winograd.suits(x.astype("bfloat16"), kernel, (1, 1))) == (True, False)
    padded = np.pad(x.astype(float), [(0, 0), (1, 1), (1, 1), (0, 0)])
    expected = sum(
        padded[:, row : row + 9, column : column + 14] @ kernel[row, column] for row, column in np.ndindex(3, 3)
    )
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(convolve(x, kernel, (1, 1)), expected, atol=5e-5 * expected.std())


def test_a_gradients_convolutions_are_in_no_branch():
    """There a CPU would take thirty times as long."""
    gradient = jax.jit(jax.grad(lambda x: convolve(x, x[:1, :3, :3], (1, 1, 1)).sum()))
    assert "stablehlo.case" not in gradient.lower(np.ones((3, 3, 3, 3, 3), "f")).as_text()


@pytest.mark.parametrize("strides", [(1, 1, 1), (1, 2, 2)])
def test_pooling_gives_the_native_values_and_gradients(random, strides):
    x = random.normal(size=(2, 2, 7, 6, 3)).astype("f")
    forms = max_pool, lambda *arguments: nn.max_pool(*arguments, [(0, 0), (1, 1), (1, 1)])
    found, expected = (jax.value_and_grad(lambda x, f=f: (f(x, (1, 3, 3), strides) ** 3).sum())(x) for f in forms)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), found, expected)


@pytest.mark.parametrize("train", [True, False])
def test_batch_norm_gives_flaxs_values_statistics_and_gradients(random, train):
    x, theirs = random.normal(2, 3, (3, 7, 2, 5)).astype("f"), nn.BatchNorm(momentum=0.9)
    variables = jax.tree.map(lambda _: random.uniform(1, 2, 5).astype("f"), theirs.init(jax.random.key(0), x, True))

    def outcome(module, mode):
        def loss(params, x):
            y, statistics = module.apply(variables | {"params": params}, x, mode, mutable="batch_stats")
            return jax.numpy.sin(y).sum(), (y, statistics)

        return jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables["params"], x)

    found, expected = outcome(BatchNorm(), train), outcome(theirs, not train)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)


def test_upsampling_is_a_transposed_convolution(random):
    x, kernel = random.normal(size=(2, 5, 4, 3)).astype("f"), random.normal(size=(3, 3, 3, 2)).astype("f")
    expected = np.zeros((2, 11, 9, 2))
    for row, column in np.ndindex(3, 3):
        expected[:, row : row + 9 : 2, column : column + 7 : 2] += x @ kernel[2 - row, 2 - column]
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(convolve_upsampling(x, kernel), expected[:, 1:, 1:], atol=1e-5)


def test_a_network_on_four_devices_has_one_devices_gradients_and_gathers_nothing():
    script = """
import jax, numpy as np
from hpejax.runtime.devices import Mesh
from hpejax.models.convolution import Conv, max_pool

x, layer = np.random.default_rng(0).normal(size=(4, 4, 6, 6, 3)).astype("f"), Conv(2, (3, 1, 1))
variables = layer.init(jax.random.key(0), x, True)
def loss(variables, x):
    return (max_pool(layer.apply(variables, x, True, mutable="batch_stats")[0], (1, 3, 3), (1, 2, 2)) ** 3).sum()
gradient, spread = jax.jit(jax.grad(loss)), Mesh().spread(x)
found, expected = gradient(variables, spread), gradient(variables, x)
jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3), found, expected)
program = gradient.lower(variables, spread).compile().as_text()
assert "all-reduce" in program and "all-gather" not in program
"""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True, timeout=120)
