"""How tall a posed figure would stand."""

import numpy as np
from jaxtyping import Float

from hpejax.skeletons.anatomy import PROPORTIONS, SIDES
from hpejax.skeletons.skeleton import Skeleton


def stature(poses: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton) -> Float[np.ndarray, "*batch"]:
    """Standing height from the lengths of the limbs and trunk, in the poses' unit.

    A skeleton with none of those parts is taken for an even rod, whose length follows from its RMS radius.
    """
    length = 0.0
    share = 0.0
    for side in SIDES:
        for ends, proportion in PROPORTIONS.items():
            names = [end.format(side) for end in ends]
            if set(names) <= set(skeleton.joints):
                start, end = (poses[..., skeleton.joints.index(name), :] for name in names)
                measured = np.linalg.norm(end - start, axis=-1)
                length = length + np.nan_to_num(measured)
                share = share + proportion * np.isfinite(measured)
    if np.ndim(share) == 0 and share == 0:
        return np.sqrt(12 * poses.var(axis=-2).sum(axis=-1))
    return length / np.where(share, share, np.nan)
