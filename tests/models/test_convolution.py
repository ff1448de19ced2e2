import jax
import numpy as np
import pytest
from scipy.ndimage import correlate

from hpejax.models.convolution import convolve_natively, convolve_on_cpu, convolve_upsampling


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
    ],
)
def test_the_cpu_forms_give_the_native_values_and_gradients(random, window, strides, depthwise):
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


def test_upsampling_is_a_transposed_convolution(random):
    x, kernel = random.normal(size=(2, 5, 4, 3)).astype("f"), random.normal(size=(3, 3, 3, 2)).astype("f")
    expected = np.zeros((2, 11, 9, 2))
    for row, column in np.ndindex(3, 3):
        expected[:, row : row + 9 : 2, column : column + 7 : 2] += x @ kernel[2 - row, 2 - column]
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(convolve_upsampling(x, kernel), expected[:, 1:, 1:], atol=1e-5)
