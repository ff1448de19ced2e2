import os
import subprocess
import sys

import chex
import jax
import numpy as np
import pytest
from flax import linen as nn
from scipy.ndimage import correlate

from hpejax.models import cpu
from hpejax.models.convolution import convolve, convolve_natively, convolve_upsampling, max_pool
from hpejax.models.cpu import convolution, linear, winograd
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
    monkeypatch.setattr(convolution, "_MAX_CACHED_POSITIONS", 300)
    monkeypatch.setattr(linear, "_MAX_TRANSPOSED_ROWS", 30)
    monkeypatch.setattr(winograd, "_MIN_CHANNELS", 4)
    monkeypatch.setattr(winograd, "_MIN_POSITIONS", 1)
    x = random.normal(size=(2, *(8, 7, 6)[: len(window)], 4)).astype(np.float32)
    kernel = random.normal(size=(*window, 1 if depthwise else 4, 4)).astype(np.float32)

    def with_gradients(convolve):
        y, backward = jax.vjp(lambda x, kernel: convolve(x, kernel, strides=strides), x, kernel)
        return y, *backward(jax.numpy.cos(y))

    with jax.default_matmul_precision("highest"):
        fast, native = (jax.jit(with_gradients, static_argnums=0)(form) for form in (cpu.convolve, convolve_natively))
    for found, expected in zip(fast, native, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-3)
    direct = sum(
        correlate(x[0, ..., channel], kernel[..., channel, 0], mode="constant") for channel in range(kernel.shape[-2])
    )
    np.testing.assert_allclose(fast[0][0, ..., 0], direct[tuple(slice(None, None, s) for s in strides)], atol=1e-4)


def test_a_wide_layer_goes_through_winograds_form_and_keeps_five_digits(random):
    x, kernel = random.normal(size=(2, 9, 14, 96)).astype("f"), random.normal(size=(3, 3, 96, 64)).astype("f")
    assert winograd.suits(x, kernel, (1, 1))
    assert not winograd.suits(x.astype("bfloat16"), kernel, (1, 1))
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
    chex.assert_trees_all_close(found, expected, rtol=1e-5)


@pytest.mark.parametrize("train", [True, False])
def test_batch_norm_gives_flaxs_values_statistics_and_gradients(random, train, platform):
    x, theirs = random.normal(2, 3, (3, 7, 2, 5)).astype("f"), nn.BatchNorm(momentum=0.9)
    variables = jax.tree.map(lambda _: random.uniform(1, 2, 5).astype("f"), theirs.init(jax.random.key(0), x, True))

    def outcome(module, mode):
        def loss(params, x):
            y, statistics = module.apply(variables | {"params": params}, x, mode, mutable="batch_stats")
            return jax.numpy.sin(y).sum(), (y, statistics)

        return jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables["params"], x)

    found, expected = outcome(BatchNorm(), train), outcome(theirs, not train)
    chex.assert_trees_all_close(found, expected, rtol=1e-7, atol=1e-4)


def test_upsampling_is_a_transposed_convolution(random):
    x, kernel = random.normal(size=(2, 5, 4, 3)).astype("f"), random.normal(size=(3, 3, 3, 2)).astype("f")
    expected = np.zeros((2, 11, 9, 2))
    for row, column in np.ndindex(3, 3):
        expected[:, row : row + 9 : 2, column : column + 7 : 2] += x @ kernel[2 - row, 2 - column]
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(convolve_upsampling(x, kernel), expected[:, 1:, 1:], atol=1e-5)


def test_a_network_on_four_devices_has_one_devices_gradients_and_gathers_nothing():
    script = """
import chex, jax, numpy as np
from flax import linen as nn
from hpejax.models.convolution import Conv, max_pool
from hpejax.models.cpu import winograd
from hpejax.runtime.devices import Mesh

x = np.random.default_rng(0).normal(size=(4, 4, 6, 6, 3)).astype("f")
sharded = Mesh().spread(x)

def gradients(network):
    def loss(params, x):
        y, _ = network.apply(variables | {"params": params}, x, True, mutable="batch_stats")
        return (max_pool(y, (1, 3, 3), (1, 2, 2)) ** 3).sum()

    variables = jax.jit(network.init, static_argnums=2)(jax.random.key(0), x, True)
    gradient = jax.jit(jax.grad(loss))
    program = gradient.lower(variables["params"], sharded).compile().as_text()
    assert "all-reduce" in program
    for exchange in ("all-gather", "all-to-all", "collective-permute"):
        assert exchange not in program, exchange
    return gradient(variables["params"], sharded), gradient(variables["params"], x)

chex.assert_trees_all_close(*gradients(Conv(2, (3, 1, 1))), rtol=1e-3)

# The devices sum in another order, so of 37,000 entries those that nearly cancel agree only against the largest.
assert winograd.suits(np.zeros((16, 6, 6, 64), "f"), np.zeros((3, 3, 64, 64), "f"), (1, 1))
wide = nn.Sequential([Conv(64, (3, 1, 1)), lambda x: (x, True), Conv(64, (1, 3, 3))])
for found, expected in zip(*map(jax.tree.leaves, gradients(wide)), strict=True):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * abs(expected).max())
"""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True, timeout=120)
