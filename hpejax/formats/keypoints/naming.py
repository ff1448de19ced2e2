"""Which joints a file holds: by its own names, the user's skeleton, or their number."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from hpejax import skeletons
from hpejax.errors import require
from hpejax.skeletons import Skeleton, anatomy, catalog

_HOW = "`skeleton=NAME` (in training, `config.data.skeleton=NAME`)"
_MISNAMED_RATIO = 0.7  # Limbs are at most so long under the right names, against under wrong ones.
_MAX_LOG_LENGTH_STD = 0.7  # Foreshortening seldom varies the bones' lengths by so much, a factor of 2.
_SAMPLED_POSES = 2000
_MEDIAPIPE_JOINTS = 33
# Where the pose starts among MediaPipe Holistic's points, in the orders that people save them in.
_HOLISTIC_STARTS = {75: (0, 21, 42), 501: (0, 468), 543: (0, 468, 489), 553: (0, 478, 499)}


class SkeletonHint(NamedTuple):
    """What is known of a file's joints before it is read.

    Attributes:
        asked: the skeleton that the user gave.
        expected: a model's own. It is taken if it has the file's number of joints and no known skeleton does.
        renames: new names for the file's own.
    """

    asked: Skeleton | None = None
    expected: Skeleton | None = None
    renames: Mapping[str, str] = {}

    @classmethod
    def of(cls, skeleton: str | None, expected: Skeleton | None = None) -> Self:
        """From the skeleton's name or JSON file that the user gave, if any."""
        if not skeleton:
            return cls(None, expected)
        return cls(skeletons.load(skeleton), expected, catalog.load_renames(skeleton))


def resolve_skeleton(
    keypoints: Float[np.ndarray, "*batch J 3"],
    names: Sequence[str] | None,
    hint: SkeletonHint,
    typical: Sequence[str] = (),
) -> Skeleton:
    """The skeleton of the file's `names`; else the one asked for; else the only known one of its size.

    Args:
        typical: the skeletons that the file's format is written with. They come before others of the same size.
    """
    count = keypoints.shape[-2]
    if names is not None:
        require(len(names) == count, f"it has {count} joints, but names {len(names)}.")
        return _named(keypoints, names, hint)

    fitting = {name: skeleton for name in skeletons.NAMES if len(skeleton := skeletons.load(name)) == count}
    if hint.asked:
        options = f" Try {' or '.join(fitting)}." if fitting else ""
        require(
            len(hint.asked) == count, f"it has {count} joints, but the skeleton given has {len(hint.asked)}.{options}"
        )
        return _plausible(keypoints, hint.asked, "the skeleton given")
    if not fitting and hint.expected and len(hint.expected) == count:
        return hint.expected
    require(fitting, f"no known skeleton has its {count} joints. List them in a JSON file and give it as {_HOW}.")
    candidates = [name for name in fitting if name in typical] or list(fitting)
    require(len(candidates) == 1, f"its {count} joints could be {' or '.join(candidates)}. Say which with {_HOW}.")
    return _plausible(keypoints, fitting[candidates[0]], candidates[0])


def require_skeleton_used(asked: str | None, found: Iterable[Skeleton], source: object) -> None:
    """A skeleton is for the files that need it. Refuses one that describes none of these."""
    found = list(found)
    if asked and found:
        joints = set(skeletons.load(asked).joints)
        require(
            any(joints <= set(skeleton.joints) for skeleton in found),
            f"{source}: it names its own joints ({', '.join(found[0].joints[:4])}, ...), and they are not those of "
            f"`skeleton={asked}`. Leave that out, or give a skeleton file whose `rename` lists them.",
        )


def by_number(
    points: Float[np.ndarray, "M J C"], names: Sequence[str], hint: SkeletonHint
) -> tuple[Float[np.ndarray, "M K C"], Sequence[str] | None]:
    """If the names only count the joints, as `pose_0` or `kp1` do: the points in that order, and no names."""
    matches = [match for name in names if (match := re.fullmatch(r"(\D*)(\d{1,4})", name))]
    is_known = not set(names).isdisjoint([*hint.renames, *(hint.asked.joints if hint.asked else ())])
    if len(matches) < len(names) or len({match[1] for match in matches}) > 1 or is_known:
        return points, names
    numbers = np.array([int(match[2]) for match in matches])
    require(len(set(numbers)) == len(numbers), "it has two joints of one number.")
    if numbers.min() <= 1 and np.ptp(numbers) + 1 == len(numbers):
        points = body_of_holistic(points[:, np.argsort(numbers)], hint)
        is_known = any(len(skeletons.load(name)) == points.shape[1] for name in skeletons.NAMES)
        if is_known or hint.asked or not matches[0][1]:
            return points, None
        return points, [names[index] for index in np.argsort(numbers)]

    # Some joints were left out. Caliscope numbers the hands and the face from 100.
    count = len(hint.asked) if hint.asked else _MEDIAPIPE_JOINTS
    require(
        not ((numbers >= count) & (numbers < 100)).any() and (hint.asked or count - 1 in numbers),
        f"its joints are numbered from {numbers.min()} to {numbers.max()}, with some left out. Give the skeleton "
        f"that these count from 0 in, as {_HOW}.",
    )
    placed = np.full((len(points), count, points.shape[2]), np.nan, np.float32)
    placed[:, numbers[numbers < count]] = points[:, numbers < count]
    return placed, None


def with_unseen_numbers(names: Sequence[str], hint: SkeletonHint) -> Sequence[str]:
    """All the numbers of the skeleton that was asked for, if these names are some of them; otherwise the names."""
    if not hint.asked:
        return names
    numbers = [str(number) for number in range(len(hint.asked))]
    if not set(names) <= set(numbers) or not set(names).isdisjoint(hint.renames):
        return names
    # A whole run of as many joints as another skeleton has is more likely that one, unless this one extends it.
    is_run = set(names) in (set(numbers[: len(names)]), set(numbers[1 : len(names) + 1]))
    others = [known.joints for known in map(skeletons.load, skeletons.NAMES) if len(known) == len(names)]
    return names if is_run and others and hint.asked.joints[: len(names)] not in others else numbers


def body_of_holistic(points: Float[np.ndarray, "M J C"], hint: SkeletonHint) -> Float[np.ndarray, "M K C"]:
    """The 33 points of the pose, if these are as many as MediaPipe Holistic gives with the face or the hands."""
    count = points.shape[1]
    if count not in _HOLISTIC_STARTS or any(skeleton and len(skeleton) == count for skeleton in hint[:2]):
        return points

    def shortest_bone(part: np.ndarray) -> float:
        """In any other run of points, some would lie within the face or a hand."""
        places = np.nan_to_num(part[..., :2])
        return min(_bone_lengths(np.dstack([places, places.any(axis=-1)]), skeletons.load("mediapipe33")), default=0)

    return max((points[:, start : start + _MEDIAPIPE_JOINTS] for start in _HOLISTIC_STARTS[count]), key=shortest_bone)


def _named(keypoints: Float[np.ndarray, "*batch J 3"], names: Sequence[str], hint: SkeletonHint) -> Skeleton:
    asked = hint.asked
    is_renamed = not hint.renames.keys().isdisjoint(names)
    if is_renamed:
        unknown = [name for name in hint.renames if name not in names]
        require(not unknown, f"the skeleton renames {', '.join(unknown)}, but it has only {', '.join(names)}.")
    named = Skeleton.from_names(hint.renames.get(name, name) for name in names)
    if asked and set(asked.joints) == set(named.joints):
        return asked.reordered(named.joints)
    if asked and len(asked) == len(named) and not is_renamed:
        # The skeleton renames them in order, unless one of the file's names says that it is another joint.
        pairs = zip(named.joints, asked.joints, strict=True)
        if not any(own != new and (own in asked.joints or anatomy.is_limb_joint(own)) for own, new in pairs):
            return _plausible(keypoints, asked, "the skeleton given")
    if set(names) == catalog.DEEPLABCUT_HUMAN.keys() and not is_renamed:
        return Skeleton.from_names(catalog.DEEPLABCUT_HUMAN[name] for name in names)
    return named


def _plausible(keypoints: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton, title: str) -> Skeleton:
    """The skeleton, unless the keypoints plainly follow another one of its size."""
    keypoints = keypoints[keypoints[..., 2].any(axis=-1)]
    for name in skeletons.NAMES:
        other = skeletons.load(name)
        if skeleton.root and len(other) == len(skeleton) and other != skeleton:
            length = _mean_length(keypoints, skeleton.limbs)
            is_stretched = _mean_length(keypoints, other.limbs) < _MISNAMED_RATIO * length
            limit = max(2 * _disproportion(keypoints, other), _MAX_LOG_LENGTH_STD)
            is_deformed = _disproportion(keypoints, skeleton) > limit
            require(
                not (is_stretched or is_deformed),
                f"its joints do not form a body under {title}, but they do under {name}. Give that as {_HOW}.",
            )
    return skeleton


def _disproportion(keypoints: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton) -> float:
    """How unlike a human's the main bones are: the standard deviation of their log lengths, or NaN."""
    lengths = _bone_lengths(keypoints, skeleton)
    return float(np.log(lengths).std()) if len(lengths) >= len(anatomy.PROPORTIONS) else np.nan


def _bone_lengths(keypoints: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton) -> list[float]:
    """Of the trunk and limbs that were seen, each divided by its typical share of a person's height."""
    lengths = []
    for side, (ends, share) in itertools.product(anatomy.SIDES, anatomy.PROPORTIONS.items()):
        names = [end.format(side) for end in ends]
        if set(names) <= set(skeleton.joints):
            lengths.append(_mean_length(keypoints, np.array([*map(skeleton.joints.index, names)])) / share)
    return [length for length in lengths if length > 0]


def _mean_length(keypoints: Float[np.ndarray, "*batch J 3"], pairs: Sequence[tuple[int, int]] | np.ndarray) -> float:
    """The mean distance in the image between these joints. For limbs it is far greater if they are misnamed."""
    people = keypoints.reshape(-1, *keypoints.shape[-2:])
    ends = people[:: len(people) // _SAMPLED_POSES + 1][:, np.array(pairs, int).reshape(-1, 2)]
    seen = (ends[..., 2] > 0).all(axis=-1)
    lengths = np.linalg.norm(ends[..., 0, :2] - ends[..., 1, :2], axis=-1)[seen]
    return float(lengths.mean()) if lengths.size else np.nan
