"""From one skeleton to another, by joint name."""

import numpy as np
from jaxtyping import Float

from hpejax.errors import require
from hpejax.skeletons.anatomy import STAND_INS
from hpejax.skeletons.skeleton import Skeleton


def has_shared_joints(found: Skeleton, model: Skeleton) -> bool:
    return 2 * len(set(found.joints) & set(model.joints)) >= len(model)


def require_shared_joints(found: Skeleton, model: Skeleton, source: object) -> None:
    """Refuses a file, named by `source`, that has under half of a model's joints."""
    require(
        has_shared_joints(found, model),
        f"{source}: it has under half of the model's joints ({', '.join(model.joints)}). "
        "Check its skeleton, or train a model on these joints.",
    )


def map_joints(
    points: Float[np.ndarray, "*batch J D"], source: Skeleton, target: Skeleton
) -> Float[np.ndarray, "*batch K D"]:
    """Points in the target's joint order, with NaN for missing.

    A joint that the source lacks is derived where that is possible: the pelvis lies between the hips, and so on.

    Example:
        >>> hips = Skeleton.from_names(["left_hip", "right_hip"])
        >>> map_joints(np.array([[0.0, 4.0], [2.0, 6.0]]), hips, Skeleton.from_names(["pelvis", "nose"])).tolist()
        [[1.0, 5.0], [nan, nan]]
    """
    named = {name: points[..., index, :] for index, name in enumerate(source.joints)}
    for name, groups in STAND_INS.items():
        for group in groups:
            if name not in named and set(group) <= set(named):
                named[name] = np.mean([named[joint] for joint in group], axis=0)
    missing = np.full_like(points[..., 0, :], np.nan)
    return np.stack([named.get(name, missing) for name in target.joints], axis=-2)


def map_keypoints(
    keypoints: Float[np.ndarray, "*batch J 3"], source: Skeleton, target: Skeleton
) -> Float[np.ndarray, "*batch K 3"]:
    """`map_joints` for (x, y, confidence), where missing is confidence 0."""
    marked = np.where(keypoints[..., 2:] > 0, keypoints, np.nan)
    return np.nan_to_num(map_joints(marked, source, target), copy=False)
