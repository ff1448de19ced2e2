"""A 3 x 3 convolution with a quarter of the products (Lavin and Gray, 2016), which XLA lacks on a CPU.

Convolving is multiplying polynomials. So each 6 x 6 patch and the kernel are evaluated at six points along each axis,
multiplied point by point, and interpolated into a 4 x 4 tile of results.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax.models.cpu.linear import matmul

_TILE = 4
_PATCH = 6
_POINTS = (0, 1, -1, 2, -0.5)  # And infinity. Small points keep the rounding small.
# With fewer, the transforms cost more than they save.
_MIN_CHANNELS = 64
_MIN_POSITIONS = 128


def _evaluation(terms: int) -> Float[np.ndarray, "6 terms"]:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_OF_PATCHES, _OF_KERNELS, _TO_TILES = (
    np.kron(along_one_axis, along_one_axis).astype(np.float32)
    for along_one_axis in (np.linalg.inv(_evaluation(_PATCH)).T, _evaluation(3), _evaluation(_TILE).T)
)


def suits(x: Float[Array, "B H W I"], kernel: Float[Array, "... I O"], strides: tuple[int, ...]) -> bool:
    """Whether this layer gains from it. It loses a digit, which bfloat16 cannot spare."""
    if kernel.shape[:2] != (3, 3) or strides != (1, 1) or x.dtype != jnp.float32:
        return False
    is_large = min(kernel.shape[-2:]) >= _MIN_CHANNELS and x.size // x.shape[-1] >= _MIN_POSITIONS
    return is_large and min(x.shape[1:3]) > 2


def convolve(x: Float[Array, "B H W I"], kernel: Float[Array, "3 3 I O"]) -> Float[Array, "B H W O"]:
    """With stride 1, and padded by one pixel."""
    batch, height, width, channels = x.shape
    rows = -(-height // _TILE)
    columns = -(-width // _TILE)
    overlap = _PATCH - _TILE
    x = jnp.pad(x, [(0, 0), (1, _TILE * (rows + 1) - height - 1), (1, _TILE * (columns + 1) - width - 1), (0, 0)])
    # The position within a patch comes first. A patch is its tile and the start of the next.
    x = x.reshape(batch, rows + 1, _TILE, columns + 1, _TILE, channels).transpose(2, 4, 0, 1, 3, 5)
    x = jnp.concatenate([x[:, :, :, :-1], x[:overlap, :, :, 1:]], axis=0)
    patches = jnp.concatenate([x[:, :, :, :, :-1], x[:, :overlap, :, :, 1:]], axis=1)

    def transformed(matrix: np.ndarray, array: Array) -> Array:
        return matmul(jnp.asarray(matrix), array.reshape(matrix.shape[1], -1), x.dtype)

    products = matmul(
        transformed(_OF_PATCHES, patches).reshape(_PATCH**2, -1, channels),
        transformed(_OF_KERNELS, kernel).reshape(_PATCH**2, channels, -1),
        x.dtype,
    )
    tiles = transformed(_TO_TILES, products).reshape(_TILE, _TILE, batch, rows, columns, -1)
    return tiles.transpose(2, 3, 0, 4, 1, 5).reshape(batch, _TILE * rows, _TILE * columns, -1)[:, :height, :width]
