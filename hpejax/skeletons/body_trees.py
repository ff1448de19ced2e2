"""The joints and landmarks of bodies in the SMPL and SMPL-X layouts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpejax.skeletons.anatomy import SIDES
from hpejax.skeletons.skeleton import Skeleton

BODY_JOINTS = 22  # Those that SMPL and SMPL-X share.


class BodyTree(NamedTuple):
    """A layout's kinematic tree, and which of its full mesh's vertices are the `LANDMARKS`."""

    joints: tuple[str, ...]
    parents: tuple[int, ...]
    vertex_count: int
    landmark_vertices: tuple[int, ...]

    @property
    def mirror(self) -> list[int]:
        """Each joint's twin on the other side, or itself."""
        return list(Skeleton.from_names(self.joints).mirror)


def ancestry(parents: Sequence[int]) -> Float[np.ndarray, "J J"]:
    """[j, k] is 1 where k is j or lies above it. Times the bones, it gives the joints."""
    joints = np.arange(len(parents))
    return np.linalg.inv(np.eye(len(joints)) - (np.array(parents)[:, None] == joints))


# Points on the skin that detectors report.
LANDMARKS = (
    *("nose", "right_eye", "left_eye", "right_ear", "left_ear"),
    *(f"{side}_{part}" for side in SIDES for part in ("big_toe", "small_toe", "heel")),
    *(f"{side}_{finger}_tip" for side in SIDES for finger in ("thumb", "index", "middle", "ring", "pinky")),
)
FINGERS = ("index", "middle", "pinky", "ring", "thumb")  # In the order of the joints.

_SHARED_JOINTS = """pelvis left_hip right_hip spine1 left_knee right_knee spine2 left_ankle right_ankle spine3
    left_foot right_foot neck left_collar right_collar head left_shoulder right_shoulder left_elbow right_elbow
    left_wrist right_wrist"""
_SHARED_PARENTS = (-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19)

SMPL = BodyTree(
    joints=(*_SHARED_JOINTS.split(), "left_hand", "right_hand"),
    parents=(*_SHARED_PARENTS, 20, 21),
    vertex_count=6890,
    landmark_vertices=(
        *(332, 6260, 2800, 4071, 583),
        *(3216, 3226, 3387, 6617, 6624, 6787),
        *(2746, 2319, 2445, 2556, 2673, 6191, 5782, 5905, 6016, 6133),
    ),
)

SMPLX = BodyTree(
    joints=(
        *_SHARED_JOINTS.split(),
        *("jaw", "left_eyeball", "right_eyeball"),
        *(f"{side}_{finger}{knuckle}" for side in SIDES for finger in FINGERS for knuckle in (1, 2, 3)),
    ),
    parents=(
        *_SHARED_PARENTS,
        *(15, 15, 15),
        *(24 + index if index % 3 else 20 + index // 15 for index in range(30)),
    ),
    vertex_count=10475,
    landmark_vertices=(
        *(9120, 9929, 9448, 616, 6),
        *(5770, 5780, 8846, 8463, 8474, 8635),
        *(5361, 4933, 5058, 5169, 5286, 8079, 7669, 7794, 7905, 8022),
    ),
)
