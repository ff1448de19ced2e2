"""ViTPose (Xu et al., 2022): heatmaps of one person's keypoints, from a plain vision transformer."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from hpejax.models.normalization import BatchNorm
from hpejax.models.vit import ViT

_MARGIN = 2  # Pixels. Its patches start so far outside the image.
_DECODER_WIDTH = 256
_UPSAMPLING = 4


class ViTPose(nn.Module):
    """By default ViTPose-B.

    Attributes:
        simple: the decoder is one convolution after bilinear upsampling. The classic one has two transposed ones.
    """

    depth: int = 12
    width: int = 768
    heads: int = 12
    patch: int = 16
    epsilon: float = 1e-12
    joints: int = 17
    simple: bool = True

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B h w J"]:
        """`images` are standardised by ImageNet's statistics."""
        shifted = jnp.pad(images, [(0, 0), (_MARGIN, 0), (_MARGIN, 0), (0, 0)])[:, :-_MARGIN, :-_MARGIN]
        backbone = ViT(
            self.depth, self.width, self.patch, heads=self.heads, epsilon=self.epsilon, summary=False, name="backbone"
        )
        (x,) = backbone(shifted, False)
        if self.simple:
            batch, rows, columns, width = x.shape
            x = jax.image.resize(nn.relu(x), (batch, _UPSAMPLING * rows, _UPSAMPLING * columns, width), "bilinear")
            return nn.Conv(self.joints, (3, 3), name="conv")(x)
        for number in (1, 2):
            doubling = nn.ConvTranspose(
                _DECODER_WIDTH, (4, 4), (2, 2), use_bias=False, transpose_kernel=True, name=f"deconv{number}"
            )
            x = nn.relu(BatchNorm(name=f"batchnorm{number}")(doubling(x), False))
        return nn.Conv(self.joints, (1, 1), name="conv")(x)
