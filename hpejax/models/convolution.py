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

from hpejax.models.recomputing import Recomputable

Sizes = tuple[int, ...]

kaiming = nn.initializers.variance_scaling(2.0, "fan_out", "normal")


@jax.jit(static_argnums=2)
def convolve(x: Float[Array, "B ... I"], kernel: Float[Array, "... O"], strides: Sizes) -> Float[Array, "B ... O"]:
    """Pads by half the kernel on both sides. A kernel with one input channel is depthwise."""
    on_cpu, natively = (functools.partial(form, strides=strides) for form in (convolve_on_cpu, convolve_natively))
    return jax.lax.platform_dependent(x, kernel, cpu=on_cpu, default=natively)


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
        return next(_shifted(x, window, strides)) @ kernel.reshape(kernel.shape[-2:])
    if len(window) == 2 or window[1:] == (1, 1):
        return convolve_natively(x, kernel, strides)
    # Neighbouring frames become channels, and time joins the batch.
    frames = jnp.concatenate(list(_shifted(x, (window[0], 1, 1), (strides[0], 1, 1))), axis=-1)
    y = convolve_natively(frames.reshape(-1, *frames.shape[2:]), jnp.concatenate(list(kernel), axis=-2), strides[1:])
    return y.reshape(*frames.shape[:2], *y.shape[1:])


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
    return nn.max_pool(x, window, strides, _padding(window))


def _padding(window: Sizes) -> list[tuple[int, int]]:
    # Flax's "SAME" pads unevenly at stride 2.
    return [(size // 2, size // 2) for size in window]


def _shifted(x: Array, window: Sizes, strides: Sizes) -> Iterator[Array]:
    """For each place in the window, the inputs that it meets."""
    padded = jnp.pad(x, [(0, 0), *_padding(window), (0, 0)])
    for offsets in itertools.product(*map(range, window)):
        ends = map(operator.add, offsets, x.shape[1:-1])
        yield jax.lax.slice(padded, (0, *offsets, 0), (x.shape[0], *ends, x.shape[-1]), (1, *strides, 1))


def batch_norm(x: Array, *, train: bool, dtype: DTypeLike, scale: float = 1.0) -> Array:
    """Batch normalisation with PyTorch's settings, as the submodule `bn`. Its scale starts at `scale`."""
    start = nn.initializers.constant(scale)
    return nn.BatchNorm(not train, momentum=0.9, epsilon=1e-5, dtype=dtype, scale_init=start, name="bn")(x)


class Conv(Recomputable):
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
        return y if self.scale is None else batch_norm(y, train=train, dtype=self.dtype, scale=self.scale)
