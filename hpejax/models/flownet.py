"""EventHPE's FlowNet: a U-Net from an event frame to optical flow."""

import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax.models.convolution import Conv, scaled

_LEVELS = 4


class FlowNet(nn.Module):
    """Takes any height and width.

    Attributes:
        decoders: each doubles the resolution, from a sixteenth of the input's.
        reach: the longest flow, in the pixels of its own scale.
    """

    width: float = 1.0
    decoders: int = _LEVELS
    reach: float = 256.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, events: Float[Array, "B H W M"], *, train: bool = False) -> list[Float[Array, "B ... 2"]]:
        """Each decoder's flow, coarsest first, as (x, y) in its own pixels."""

        def block(x: Array, features: int, name: str, *, stride: int = 1, upsample: bool = False) -> Array:
            first = Conv(features, (3, 3), (stride, stride), upsample=upsample, dtype=self.dtype, name=f"{name}a")
            return nn.relu(Conv(features, (3, 3), dtype=self.dtype, name=f"{name}b")(nn.relu(first(x, train)), train))

        base = scaled(32, self.width)
        skips = [events]
        flows = []
        for level in range(_LEVELS):
            skips.append(block(skips[-1], base << level, f"encoder{level + 1}", stride=2))
        parts = [skips[-1] + block(skips[-1], skips[-1].shape[-1], "residual")]
        for level in range(self.decoders):
            x = jnp.concatenate([*parts, skips.pop()], axis=-1)
            x = block(x, max(4 * base >> level, 2), f"decoder{level + 1}", upsample=True)
            x = x[:, : skips[-1].shape[1], : skips[-1].shape[2]]  # An odd side was rounded up on the way down.
            head = nn.Dense(2, use_bias=False, kernel_init=nn.initializers.zeros, name=f"flow{level + 1}")
            parts = [x, jnp.tanh(head(x))]
            flows.append(self.reach * parts[1])
        return flows
