"""The convolutions of AlexNet (Krizhevsky et al., 2012), which DeepPose was published with."""

import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.convolution import scaled
from hpejax.models.recomputing import RematBlock

_RESPONSE_CHANNELS = 5


def local_response_norm(x: Float[Array, "*batch C"]) -> Float[Array, "*batch C"]:
    """x / (2 + 0.0001 * the sum of squares over five neighbouring channels)^0.75."""
    squares = jnp.pad(x**2, [(0, 0)] * (x.ndim - 1) + [(_RESPONSE_CHANNELS // 2,) * 2])
    return x * (2 + 1e-4 * sum(squares[..., k : k + x.shape[-1]] for k in range(_RESPONSE_CHANNELS))) ** -0.75


class AlexNet(RematBlock):
    width: float = 1.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"], train: bool) -> list[Float[Array, "B h w F"]]:
        """One map. For 220 pixels the layers have 55, 27 and three times 13 cells a side, and the result 6."""

        def conv(x: Array, features: int, window: int, stride: int = 1) -> Array:
            features = scaled(features, self.width)
            start = nn.initializers.he_normal()
            return nn.relu(nn.Conv(features, (window, window), stride, dtype=self.dtype, kernel_init=start)(x))

        def pool(x: Array) -> Array:
            return nn.max_pool(x, (3, 3), (2, 2))

        x = pool(local_response_norm(conv(images, 96, 11, 4)))
        x = pool(local_response_norm(conv(x, 256, 5)))
        return [pool(conv(conv(conv(x, 384, 3), 384, 3), 256, 3))]
