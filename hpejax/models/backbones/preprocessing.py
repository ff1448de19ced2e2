"""ImageNet's colour statistics, which the pretrained weights expect."""

import numpy as np
from jaxtyping import Array, Float, Num

MEAN_COLOR = (124, 116, 104)
_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)


def standardized(images: Num[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
    """RGB from 0 to 255 as the backbones take it."""
    return (images - _MEAN) / _STD
