"""How joints are usually held, which settles what target points leave open, such as a straight limb's twist."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

# Axis-angle components in degrees, for the left side: the mean, then the spread about it. The numbers are rounded
# from CMU's motion capture and widened for sport.
_USUAL = {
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


class Prior(NamedTuple):
    """In radians. `bend` is 1 or -1 for a component that should keep that sign, and 0 for the others."""

    mean: Float[np.ndarray, "J 3"]
    spread: Float[np.ndarray, "J 3"]
    bend: Float[np.ndarray, "J 3"]


def pose_prior(joints: Sequence[str]) -> Prior:
    rows = []
    for name in joints:
        part, side = name.removeprefix("left_").removeprefix("right_"), _MIRROR if name.startswith("right_") else 1
        mean, spread = np.radians(_USUAL.get(part, _OTHERS))
        rows.append((side * mean, spread, side * np.array(_HINGES.get(part, (0, 0, 0)))))
    return Prior(*np.array(rows, np.float32).swapaxes(0, 1))
