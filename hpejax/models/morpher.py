"""CanonPose's skeleton-morphing network."""

import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hpejax import ops
from hpejax.arrays import safe_divide, safe_sqrt
from hpejax.models.residual import PlainBlock, dense
from hpejax.skeletons import Skeleton


class Morpher(nn.Module):
    """Moves a detector's joints to where a data set's labels put them. The defaults are the published network."""

    skeleton: Skeleton
    width: int = 1024
    blocks: int = 2
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, keypoints: Float[Array, "*batch J 3"]) -> Float[Array, "*batch J 3"]:
        """Takes and returns x and y in pixels, and confidence. Missing joints stay missing."""
        points, size = self.centered(keypoints)
        x = safe_divide(points, size).mT.reshape(*keypoints.shape[:-2], -1)
        x = dense(x, self.width, self.dtype, "embed")
        for index in range(self.blocks):
            x = PlainBlock(self.dtype, name=f"block_{index}")(x)
        shift = dense(x, 2 * len(self.skeleton), jnp.float32, "head").reshape(points.mT.shape).mT
        return keypoints.at[..., :2].add(shift * size * (keypoints[..., 2:] > 0))

    def centered(self, keypoints: Float[Array, "*batch J 3"]) -> tuple[Array, Float[Array, "*batch 1 1"]]:
        """Root-centred coordinates, 0 where missing, and their norm: the unit in which the network works."""
        points = ops.center_points(keypoints[..., :2], keypoints[..., 2], root=self.skeleton.root)
        points = jnp.where(keypoints[..., 2:] > 0, points, 0)
        return points, safe_sqrt(jnp.sum(points**2, axis=(-2, -1), keepdims=True))
