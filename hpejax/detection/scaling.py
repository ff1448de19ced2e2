"""Large pictures are reduced for the networks. Crops have 256 pixels, and would only alias."""

import numpy as np
from jaxtyping import Float

_MAX_SIDE = 2048


def reduction(size: tuple[int, int]) -> int:
    """The factor for pictures of this width and height.

    Example:
        >>> reduction((1920, 1080)), reduction((3840, 2160))
        (1, 2)
    """
    return -(-max(size) // _MAX_SIDE)


def at_full_size(keypoints: Float[np.ndarray, "*batch 3"], factor: float) -> Float[np.ndarray, "*batch 3"]:
    """From the pixels of a picture that was reduced by this factor."""
    return np.concatenate([(keypoints[..., :2] + 0.5) * factor - 0.5, keypoints[..., 2:]], axis=-1)
