"""What a single-view network contributes: a rough 3D shape for every detection."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from hpejax import skeletons
from hpejax.skeletons import Skeleton
from hpejax.tracking.people import in_view

DEFAULT_HEIGHT = 1.7  # Metres. Until a scene gets its true scale, its main person is this tall.


class SingleViewLifter(NamedTuple):
    """What is needed of a network.

    Attributes:
        lift: from keypoints (N, V, J, 3) to those that the network saw, a root-centred canonical pose (N, V, J, 3)
            and its rotation into the camera (N, V, 3, 3). The last two are NaN for an empty view.
        inverse_distance: of the cameras that it assumes, in the poses' unit.
    """

    skeleton: Skeleton
    lift: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
    inverse_distance: float

    @classmethod
    def blank(cls, skeleton: Skeleton) -> Self:
        """One that knows nothing of any shape, for cameras whose calibration is given."""

        def lift(keypoints: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            unseen = np.where(in_view(keypoints), np.float32(0), np.nan)[..., None, None]
            return keypoints, np.zeros_like(keypoints) + unseen, np.eye(3, dtype=np.float32) + unseen

        return cls(skeleton, lift, 0.0)

    def knows(self, skeleton: Skeleton) -> bool:
        return skeletons.has_shared_joints(skeleton, self.skeleton)

    def shapes(self, keypoints: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton) -> Float[np.ndarray, "*batch K 3"]:
        """The network's joints for a person of `DEFAULT_HEIGHT`, in the axes of a camera that looks straight at them.

        They are 0 where there is nobody.
        """
        seen = in_view(keypoints)
        _, pose, rotations = self.lift(skeletons.map_keypoints(keypoints[seen][:, None], skeleton, self.skeleton))
        shapes = np.zeros((*seen.shape, len(self.skeleton), 3), np.float32)
        shapes[seen] = np.nan_to_num(at_default_height(pose, self.skeleton) @ rotations.mT)[:, 0]
        return shapes


def at_default_height(poses: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton) -> Float[np.ndarray, "*batch J 3"]:
    return (
        poses
        * DEFAULT_HEIGHT
        / np.maximum(skeletons.stature(poses, skeleton), 1e-9)[..., None, None].astype(np.float32)
    )
