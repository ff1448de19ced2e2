"""A Gaussian prior on the pose, which settles what target points leave open, such as a straight limb's twist."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

# Axis-angle components in degrees, for the left side: the mean, then the standard deviation. The numbers are rounded
# from CMU's motion capture and widened for sport.
_MEAN_AND_STD = {
    "hip": ((-20, 0, 0), (45, 15, 25)),
    "knee": ((35, 0, 0), (50, 3, 3)),
    "ankle": ((0, 0, 0), (25, 15, 10)),
    "spine1": ((3, 0, 0), (10, 8, 6)),
    "spine2": ((0, 0, 0), (8, 8, 6)),
    "spine3": ((0, 0, 0), (8, 8, 6)),
    "neck": ((0, 0, 0), (12, 15, 8)),
    "head": ((0, 0, 0), (12, 15, 8)),
    "collar": ((0, 0, -5), (3, 8, 8)),
    "shoulder": ((-10, -15, -45), (45, 45, 50)),
    "elbow": ((0, -60, 0), (3, 50, 3)),
    "wrist": ((0, 0, 0), (35, 12, 25)),
}
_OTHERS = ((0, 0, 0), (10, 10, 20))
# Hinges do not bend backwards: the axis, and the sign of a bend about it.
_HINGES = {"knee": (1, 0, 0), "elbow": (0, -1, 0)}
_MIRROR = np.array([1, -1, -1])


class PosePrior(NamedTuple):
    """In radians. `bend` is 1 or -1 for a component that should keep that sign, and 0 for the others."""

    mean: Float[np.ndarray, "J 3"]
    std: Float[np.ndarray, "J 3"]
    bend: Float[np.ndarray, "J 3"]


def pose_prior(joints: Sequence[str]) -> PosePrior:
    """The prior of the joints with these names."""
    rows = []
    for name in joints:
        part = name.removeprefix("left_").removeprefix("right_")
        side = _MIRROR if name.startswith("right_") else 1
        mean, std = np.radians(_MEAN_AND_STD.get(part, _OTHERS))
        rows.append((side * mean, std, side * np.array(_HINGES.get(part, (0, 0, 0)))))
    return PosePrior(*np.array(rows, np.float32).swapaxes(0, 1))
