"""The one way in which examples are held out from training."""

import numpy as np
from jaxtyping import Bool, Shaped


def held_out(
    groups: Shaped[np.ndarray, " N"],
    share: float,
    *,
    strata: Shaped[np.ndarray, " N"] | None = None,
    shuffle: bool = False,
) -> Bool[np.ndarray, " N"]:
    """Which examples to hold out. It is the same for every seed, and each stratum keeps a group to train on.

    Args:
        groups: examples with one value, such as the people of a photo, stay together.
        share: of the groups. The last in sorted order are held out, as neighbours often show the same person.
        strata: take the share from each of these, such as classes. Without any, at least one group is held out.
        shuffle: hold out groups at random instead.
    """
    held = np.zeros(len(groups), bool)
    for rows in [~held] if strata is None else (strata == value for value in np.unique(strata)):
        names, rank = np.unique(groups[rows], return_inverse=True)
        count = min(max(round(share * len(names)), strata is None and share > 0), len(names) - 1)
        if shuffle:
            held[rows] = np.random.default_rng(0).permutation(len(names))[rank] < count
        else:
            held[rows] = rank >= len(names) - count
    return held
