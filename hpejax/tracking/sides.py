"""Undoes a detector's exchanges of left and right, where they show as jumps in one camera's track."""

import numpy as np
from jaxtyping import Float

from hpejax.skeletons import Skeleton
from hpejax.tracking.paths import cheapest_path
from hpejax.tracking.people import center_and_radius

# Costs are joints' steps, in body radii.
_COST_OF_EXCHANGING = 0.08  # To start or to end. It is more than noise gains where the two sides cross.
_COST_PER_SECOND = 0.25  # The detector is right most of the time.


def steady_sides(track: Float[np.ndarray, "T J 3"], skeleton: Skeleton, fps: float) -> Float[np.ndarray, "T J 3"]:
    """One person's successive detections, with first the whole body's sides, then the legs' and the arms' mended."""
    if len(track) < 3 or not skeleton.mirror_pairs:
        return track
    radius = np.maximum(center_and_radius(track)[1][1:], 1e-6)

    def cost_of_switching(exchanged: np.ndarray, joints: np.ndarray) -> Float[np.ndarray, " T-1"]:
        before, after, other = track[:-1, joints], track[1:, joints], exchanged[1:, joints]
        weights = before[..., 2] * np.minimum(after[..., 2], other[..., 2])
        extra = np.linalg.norm((other - before)[..., :2], axis=-1) - np.linalg.norm((after - before)[..., :2], axis=-1)
        return np.sum(weights * extra, axis=1) / np.maximum(weights.sum(axis=1), 1e-9) / radius + _COST_OF_EXCHANGING

    limbs = [joint for limb in skeleton.extremities().values() for joint in limb]
    for order in (skeleton.mirror, *skeleton.side_swaps()):
        moved = np.flatnonzero(order != np.arange(len(order)))
        exchanged = track[:, order]
        switch = cost_of_switching(exchanged, moved)
        # Legs that are exchanged alone can outweigh all the rest, so the trunk has a veto.
        by_trunk = cost_of_switching(exchanged, np.setdiff1d(moved, limbs))
        switch = np.where(by_trunk > _COST_OF_EXCHANGING, np.maximum(switch, by_trunk), switch)
        if switch.min(initial=0) < 0:
            costs = np.tile([0, _COST_PER_SECOND / fps], (len(track), 1))
            is_exchanged = cheapest_path(costs, switch[:, None, None] * (1 - np.eye(2)))
            track = np.where(is_exchanged[:, None, None], exchanged, track)
    return track
