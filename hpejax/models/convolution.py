"""Convolutions over images or volumes, padded and initialised as PyTorch's vision models are."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models import cpu
from hpejax.models.normalization import BatchNorm
from hpejax.models.platforms import by_platform
from hpejax.models.recomputing import RematBlock

Sizes = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]

kaiming = nn.initializers.variance_scaling(2.0, "fan_out", "normal")


@jax.jit(static_argnums=(2, 3))
def convolve(
    x: Float[Array, "B ... I"], kernel: Float[Array, "... O"], strides: Sizes, padding: Padding | None = None
) -> Float[Array, "B ... O"]:
    """A kernel with one input channel is depthwise.

    Args:
        padding: for images, the zeros before and after each axis. By default half the kernel on both sides.
    """
    return by_platform(
        x,
        kernel,
        cpu=functools.partial(cpu.convolve, strides=strides, padding=padding),
        default=functools.partial(convolve_natively, strides=strides, padding=padding),
    )


def convolve_natively(x: Array, kernel: Array, strides: Sizes, padding: Padding | None = None) -> Array:
    """`convolve` by XLA's own operation."""
    axes = "THW"[-len(strides) :]
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        strides,
        padding or _padding(kernel.shape[:-2]),
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=x.shape[-1] // kernel.shape[-2],
    )


def convolve_upsampling(x: Float[Array, "B H W I"], kernel: Float[Array, "3 3 I O"]) -> Float[Array, "B 2*H 2*W O"]:
    """A transposed convolution of stride 2, as a 2 x 2 one that gives four pixels at once and so skips the zeros."""
    batch, height, width, channels = x.shape
    features = kernel.shape[-1]
    taps = jnp.pad(kernel, [(0, 1), (0, 1), (0, 0), (0, 0)]).reshape(2, 2, 2, 2, channels, features)
    taps = taps[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, channels, 4 * features)
    y = jax.lax.conv_general_dilated(x, taps, (1, 1), [(0, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return y.reshape(batch, height, width, 2, 2, features).swapaxes(2, 3).reshape(batch, 2 * height, 2 * width, -1)


def scaled(channels: int, width: float) -> int:
    """A layer's channels in a network of this relative width."""
    return max(round(channels * width), 2)


def max_pool(x: Float[Array, "B ... C"], window: Sizes, strides: Sizes) -> Float[Array, "B ... C"]:
    """The maximum over each window, padded by half the window on both sides."""
    return by_platform(
        x,
        cpu=functools.partial(cpu.max_pool, window=window, strides=strides),
        default=lambda x: nn.max_pool(x, window, strides, _padding(window)),
    )


def _padding(window: Sizes) -> list[tuple[int, int]]:
    # Flax's "SAME" pads unevenly at stride 2.
    return [(size // 2, size // 2) for size in window]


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
        x = x.astype(self.dtype)
        kernel = kernel.astype(self.dtype)
        strides = self.strides or (1,) * len(self.window)
        y = convolve_upsampling(x, kernel) if self.upsample else convolve(x, kernel, strides)
        return y if self.scale is None else BatchNorm(self.scale, name="bn")(y, train)
