"""Convolution and pooling, by default padded by half the window. XLA's 3D and depthwise kernels for a CPU are poor."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.models.cpu import winograd
from hpejax.models.cpu.linear import matmul

Sizes = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]

_MAX_CACHED_POSITIONS = 2**16  # Over more, a kernel's gradient outgrows the cache, so the frames are taken in parts.
_MAX_PARTS = 8  # Each part costs compilation.


def convolve(
    x: Float[Array, "B ... I"], kernel: Float[Array, "... O"], *, strides: Sizes, padding: Padding | None = None
) -> Float[Array, "B ... O"]:
    """A 2D or 3D convolution, as sums of shifted slices, matrix products or 2D convolutions."""
    window = kernel.shape[:-2]
    if kernel.shape[-2] != x.shape[-1]:  # Depthwise.
        taps = zip(_shifted(x, window, strides, padding), kernel.reshape(-1, x.shape[-1]), strict=True)
        return functools.reduce(operator.add, (shifted * weights for shifted, weights in taps))
    if math.prod(window) == 1:
        return _pointwise(next(_shifted(x, window, strides)), kernel.reshape(kernel.shape[-2:]))
    if window[1:] == (1, 1):  # One product for all taps, whose results are then shifted in time.
        by_tap = jnp.split(_pointwise(x, jnp.concatenate(list(kernel[:, 0, 0]), axis=-1)), len(kernel), axis=-1)
        return functools.reduce(operator.add, (list(_shifted(y, window, strides))[k] for k, y in enumerate(by_tap)))
    if len(window) == 3:
        return _frame_by_frame(x, kernel, strides)
    if padding is None and winograd.suits(x, kernel, strides):
        return winograd.convolve(x, kernel)
    axes = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, strides, padding or _padding(window), dimension_numbers=axes)


def max_pool(x: Float[Array, "B ... C"], *, window: Sizes, strides: Sizes) -> Float[Array, "B ... C"]:
    """The maximum along one axis after another. The gradient of XLA's own pooling takes twenty times as long."""
    for axis, size, stride in zip(itertools.count(1), window, strides):
        length = x.shape[axis]
        margins = [(0, 0)] * x.ndim
        margins[axis] = (size // 2, size // 2)
        padded = jax.lax.optimization_barrier(jnp.pad(x, margins, constant_values=-jnp.inf))
        slices = (jax.lax.slice_in_dim(padded, start, start + length, stride, axis) for start in range(size))
        x = functools.reduce(jnp.maximum, slices)
    return x


def _frame_by_frame(x: Float[Array, "B T H W I"], kernel: Array, strides: Sizes) -> Float[Array, "B t h w O"]:
    """A 3D convolution as a 2D one: neighbouring frames become channels, and time joins the batch."""
    frames = jnp.concatenate(list(_shifted(x, (len(kernel), 1, 1), (strides[0], 1, 1))), axis=-1)
    kernel = jnp.concatenate(list(kernel), axis=-2)

    def convolve_part(part: Array) -> Array:
        y = convolve(part.reshape(-1, *part.shape[2:]), kernel, strides=strides[1:])
        return y.reshape(*part.shape[:2], *y.shape[1:])

    parts = min(math.ceil(math.prod(frames.shape[:-1]) / _MAX_CACHED_POSITIONS), frames.shape[1], _MAX_PARTS)
    return jnp.concatenate([convolve_part(part) for part in jnp.array_split(frames, parts, axis=1)], axis=1)


def _pointwise(x: Float[Array, "*batch I"], kernel: Float[Array, "I O"]) -> Float[Array, "*batch O"]:
    rows = x.reshape(-1, len(kernel)).astype(jnp.float32)
    return matmul(rows, kernel.astype(jnp.float32), x.dtype).reshape(*x.shape[:-1], -1).astype(x.dtype)


def _padding(window: Sizes) -> list[tuple[int, int]]:
    return [(size // 2, size // 2) for size in window]


def _shifted(x: Array, window: Sizes, strides: Sizes, padding: Padding | None = None) -> Iterator[Array]:
    """For each position in the window, the inputs that it meets."""
    padded = jnp.pad(x, [(0, 0), *(padding or _padding(window)), (0, 0)])
    spans = [length - size + 1 for length, size in zip(padded.shape[1:-1], window, strict=True)]
    for offsets in itertools.product(*map(range, window)):
        ends = map(operator.add, offsets, spans)
        yield jax.lax.slice(padded, (0, *offsets, 0), (x.shape[0], *ends, x.shape[-1]), (1, *strides, 1))
