"""Convolutions over images or volumes, padded and initialised as PyTorch's vision models are."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models import winograd
from hpejax.models.linear import matmul
from hpejax.models.normalization import BatchNorm
from hpejax.models.platforms import by_platform, cpu_optimization_barrier
from hpejax.models.recomputing import RematBlock

Sizes = tuple[int, ...]

# Over more places than this, a kernel's gradient outgrows a CPU's cache. Each part costs compilation.
_CACHED_PLACES, _MAX_PARTS = 2**16, 8

kaiming = nn.initializers.variance_scaling(2.0, "fan_out", "normal")


@jax.jit(static_argnums=2)
def convolve(x: Float[Array, "B ... I"], kernel: Float[Array, "... O"], strides: Sizes) -> Float[Array, "B ... O"]:
    """Pads by half the kernel on both sides. A kernel with one input channel is depthwise."""
    on_cpu, natively = (functools.partial(form, strides=strides) for form in (convolve_on_cpu, convolve_natively))
    return by_platform(x, kernel, cpu=on_cpu, default=natively)


def convolve_natively(x: Array, kernel: Array, strides: Sizes) -> Array:
    axes = "THW"[-len(strides) :]
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        strides,
        _padding(kernel.shape[:-2]),
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=x.shape[-1] // kernel.shape[-2],
    )


def convolve_on_cpu(x: Array, kernel: Array, strides: Sizes) -> Array:
    """The same sum in forms that XLA runs faster on a CPU, where its 3D and depthwise kernels are poor."""
    window = kernel.shape[:-2]
    if kernel.shape[-2] != x.shape[-1]:
        taps = zip(_shifted(x, window, strides), kernel.reshape(-1, x.shape[-1]), strict=True)
        return functools.reduce(operator.add, (shifted * weights for shifted, weights in taps))
    if math.prod(window) == 1:
        return _pointwise(next(_shifted(x, window, strides)), kernel.reshape(kernel.shape[-2:]))
    if window[1:] == (1, 1):  # One product for all taps, whose results are then shifted in time.
        each = jnp.split(_pointwise(x, jnp.concatenate(list(kernel[:, 0, 0]), axis=-1)), len(kernel), axis=-1)
        return functools.reduce(operator.add, (list(_shifted(y, window, strides))[k] for k, y in enumerate(each)))
    if len(window) == 2:
        return (
            winograd.convolve(x, kernel)
            if winograd.suits(x, kernel, strides)
            else convolve_natively(x, kernel, strides)
        )
    # Neighbouring frames become channels, and time joins the batch.
    frames = jnp.concatenate(list(_shifted(x, (window[0], 1, 1), (strides[0], 1, 1))), axis=-1)
    kernel = jnp.concatenate(list(kernel), axis=-2)

    def frame_by_frame(part: Array) -> Array:
        y = convolve_on_cpu(part.reshape(-1, *part.shape[2:]), kernel, strides[1:])
        return y.reshape(*part.shape[:2], *y.shape[1:])

    parts = min(math.ceil(math.prod(frames.shape[:-1]) / _CACHED_PLACES), frames.shape[1], _MAX_PARTS)
    return jnp.concatenate([frame_by_frame(part) for part in jnp.array_split(frames, parts, axis=1)], axis=1)


def convolve_upsampling(x: Float[Array, "B H W I"], kernel: Float[Array, "3 3 I O"]) -> Float[Array, "B 2*H 2*W O"]:
    """A transposed convolution of stride 2, as a 2 x 2 one that gives four pixels at once and so skips the zeros."""
    (batch, height, width, channels), features = x.shape, kernel.shape[-1]
    taps = jnp.pad(kernel, [(0, 1), (0, 1), (0, 0), (0, 0)]).reshape(2, 2, 2, 2, channels, features)
    taps = taps[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, channels, 4 * features)
    y = jax.lax.conv_general_dilated(x, taps, (1, 1), [(0, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return y.reshape(batch, height, width, 2, 2, features).swapaxes(2, 3).reshape(batch, 2 * height, 2 * width, -1)


def scaled(channels: int, width: float) -> int:
    return max(round(channels * width), 2)


def max_pool(x: Float[Array, "B ... C"], window: Sizes, strides: Sizes) -> Float[Array, "B ... C"]:
    def axis_by_axis(x: Array) -> Array:
        """A CPU takes twenty times as long over the native gradient."""
        for axis, size, stride in zip(itertools.count(1), window, strides):
            length, margins = x.shape[axis], [(size // 2 * (axis == other),) * 2 for other in range(x.ndim)]
            padded = cpu_optimization_barrier(jnp.pad(x, margins, constant_values=-jnp.inf))
            places = (jax.lax.slice_in_dim(padded, start, start + length, stride, axis) for start in range(size))
            x = functools.reduce(jnp.maximum, places)
        return x

    return by_platform(x, cpu=axis_by_axis, default=lambda x: nn.max_pool(x, window, strides, _padding(window)))


def _pointwise(x: Float[Array, "*batch I"], kernel: Float[Array, "I O"]) -> Float[Array, "*batch O"]:
    rows = x.reshape(-1, len(kernel)).astype(jnp.float32)
    return matmul(rows, kernel.astype(jnp.float32), x.dtype).reshape(*x.shape[:-1], -1).astype(x.dtype)


def _padding(window: Sizes) -> list[tuple[int, int]]:
    # Flax's "SAME" pads unevenly at stride 2.
    return [(size // 2, size // 2) for size in window]


def _shifted(x: Array, window: Sizes, strides: Sizes) -> Iterator[Array]:
    """For each place in the window, the inputs that it meets."""
    padded = jnp.pad(x, [(0, 0), *_padding(window), (0, 0)])
    for offsets in itertools.product(*map(range, window)):
        ends = map(operator.add, offsets, x.shape[1:-1])
        yield jax.lax.slice(padded, (0, *offsets, 0), (x.shape[0], *ends, x.shape[-1]), (1, *strides, 1))


class Conv(RematBlock):
    """A convolution without bias, then batch normalisation.

    Attributes:
        scale: where the normalisation's scale starts; None for no normalisation.
        upsample: a transposed 3 x 3 convolution that doubles the height and width.
    """

    features: int
    window: Sizes
    strides: Sizes | None = None
    depthwise: bool = False
    scale: float | None = 1.0
    upsample: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "B ... I"], train: bool) -> Float[Array, "B ... O"]:
        kernel = self.param("kernel", kaiming, (*self.window, 1 if self.depthwise else x.shape[-1], self.features))
        x, kernel, strides = x.astype(self.dtype), kernel.astype(self.dtype), self.strides or (1,) * len(self.window)
        y = convolve_upsampling(x, kernel) if self.upsample else convolve(x, kernel, strides)
        return y if self.scale is None else BatchNorm(self.scale, name="bn")(y, train)
