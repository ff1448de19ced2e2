"""The checks that keypoints from every kind of file go through."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpejax import skeletons
from hpejax.errors import require
from hpejax.skeletons import Skeleton

THREE_D = "its keypoints are 3D, but 2D detections are needed: x and y in pixels, and a confidence from 0 to 1."


class Naming(NamedTuple):
    """What the reader of a file knows of its joints, for a file that does not name them.

    Attributes:
        asked: the skeleton that the user gave.
        expected: a model's own. It is taken if it has the file's number of joints and no known skeleton does.
    """

    asked: Skeleton | None = None
    expected: Skeleton | None = None

    @classmethod
    def of(cls, skeleton: str | None, expected: Skeleton | None = None) -> "Naming":
        return cls(skeletons.load(skeleton) if skeleton else None, expected)


def clean_keypoints(points: Float[np.ndarray, "*batch J C"]) -> Float[np.ndarray, "*batch J 3"]:
    """A float32 copy with a confidence from 0 to 1, and (0, 0, 0) wherever a joint is missing."""
    keypoints = np.array(points, np.float32)
    require(keypoints.shape[-1] in (2, 3), THREE_D)
    if keypoints.shape[-1] == 2:
        keypoints = np.concatenate([keypoints, keypoints.any(axis=-1, keepdims=True)], axis=-1)
    confidence = keypoints[..., 2]
    # Scores do stray a little above 1, and -1 is a common mark for missing.
    given = confidence[np.isfinite(confidence) & (confidence != 0) & (confidence != -1)]
    require(np.count_nonzero((given < 0) | (given > 12)) <= 0.2 * given.size, THREE_D)
    keypoints[~(np.isfinite(keypoints).all(axis=-1) & (confidence > 0))] = 0
    np.minimum(confidence, 1, out=confidence)
    return keypoints


def resolve_skeleton(
    keypoints: Float[np.ndarray, "*batch J 3"],
    names: Sequence[str] | None,
    naming: Naming,
    possible: Sequence[str] = skeletons.NAMES,
) -> Skeleton:
    """The skeleton that the file names, else the one asked for, else the only possible one of its size."""
    count, (asked, expected) = keypoints.shape[-2], naming
    if names is not None:
        named = Skeleton.from_names(names)
        require(len(named) == count, f"it has {count} joints, but names {len(named)}.")
        return asked.reordered(named.joints) if asked and set(asked.joints) == set(named.joints) else named

    fitting = {name: skeleton for name in possible if len(skeleton := skeletons.load(name)) == count}
    how = "--skeleton=NAME (in training, --config.data.skeleton=NAME)"
    if asked is None:
        if not fitting and expected and len(expected) == count:
            return expected
        require(fitting, f"no known skeleton has its {count} joints. List them in a JSON file and give it as {how}.")
        require(len(fitting) == 1, f"its {count} joints could be {' or '.join(fitting)}. Say which with {how}.")
        return next(iter(fitting.values()))
    hint = f" Try {' or '.join(fitting)}." if fitting else ""
    require(len(asked) == count, f"it has {count} joints, but the skeleton given has {len(asked)}.{hint}")
    for name, other in fitting.items():
        require(
            not _limb_length(keypoints, other) < 0.7 * _limb_length(keypoints, asked) or not asked.root,
            f"its joints do not form a body under the skeleton given, but they do under {name}. Give that as {how}.",
        )
    return asked


def _limb_length(keypoints: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton) -> float:
    """The mean length in the image, which is far greater when the joints are misnamed."""
    people = keypoints.reshape(-1, *keypoints.shape[-2:])
    ends = people[:: len(people) // 2000 + 1][:, np.array(skeleton.limbs, int).reshape(-1, 2)]
    seen = (ends[..., 2] > 0).all(axis=-1)
    lengths = np.linalg.norm(ends[..., 0, :2] - ends[..., 1, :2], axis=-1)[seen]
    return float(lengths.mean()) if lengths.size else np.nan
