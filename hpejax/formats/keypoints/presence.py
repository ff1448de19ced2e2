"""The one rule for when a joint or a person is really there. Whatever is not becomes (0, 0, 0)."""

import numpy as np
from jaxtyping import Bool, Float

from hpejax.errors import require

THREE_D = "its keypoints are 3D, but 2D detections are needed: x and y in pixels, and a confidence from 0 to 1."

# Detectors' scores are not probabilities, so these are shares of the score of a recording's best detections.
_MIN_JOINT_SCORE = 0.025  # Under the 0.05 at which OpenPose itself stops.
_MIN_PERSON_SCORE = 0.3
_MIN_WHOLE_IMAGE_SCORE = 0.55  # For a pose that was estimated on the whole image, as no box was found.

_BEST_DETECTIONS = 10  # A third of a second of video.
# Best scores in this range are left as they are. RTMPose's stray a little above 1.
_TYPICAL_BEST = (0.35, 1.25)
_MAX_HEATMAP_SCORE = 12  # Some detectors' scores reach about 10. Higher ones are percentages.
_NEAR_ZERO = 0.05  # Best scores under this are all guesses, unless the joints move like a body's.
_MAX_IMPOSSIBLE_SHARE = 0.2  # With more scores that no detector gives, the third number is a depth.


def clean_keypoints(points: Float[np.ndarray, "*batch J C"]) -> Float[np.ndarray, "*batch J 3"]:
    """A float32 copy with confidences from 0 to 1, without the joints that the file marks as missing.

    The marks are NaN, a score of 0 or less, and the places (-1, -1) and (0, 0), whatever their score.
    """
    require(np.shape(points)[-1] in (2, 3), THREE_D)
    keypoints = np.ones((*np.shape(points)[:-1], 3), np.float32)
    with np.errstate(over="ignore"):
        keypoints[..., : np.shape(points)[-1]] = points
    x, y, score = np.moveaxis(keypoints, -1, 0)
    given = score[np.isfinite(score) & (score != 0) & (score != -1)]
    require(np.count_nonzero((given < 0) | (given > 100)) <= _MAX_IMPOSSIBLE_SHARE * given.size, THREE_D)

    present = np.isfinite(x) & np.isfinite(y) & np.isfinite(score) & (score > 0) & ~((x == -1) & (y == -1))
    at_origin = (x == 0) & (y == 0)
    # A root-centred pose has one real joint at the origin, with the others around it.
    is_centred = (at_origin & present).sum(axis=-1) == 1
    for axis in (x, y):
        is_centred &= ((axis < 0) & present).any(axis=-1) & ((axis > 0) & present).any(axis=-1)
    keypoints[~present | (at_origin & ~is_centred[..., None])] = 0

    if score.max(initial=0) > _TYPICAL_BEST[1] and (best := _best(_pose_scores(score))) > _TYPICAL_BEST[1]:
        score /= 100 if best > _MAX_HEATMAP_SCORE else best
    np.minimum(score, 1, out=score)
    return keypoints


def drop_guesses(keypoints: Float[np.ndarray, "M J 3"], whole_image: Bool[np.ndarray, " M"] | None = None) -> None:
    """Empties, in place, the joints and the people that score far under one camera's best detections.

    Many detectors give every joint a place in every frame, seen or not. If all scores are low they are scaled up.

    Args:
        keypoints: from `clean_keypoints`.
        whole_image: the detections whose bounding box is the whole image.
    """
    score = keypoints[..., 2]
    poses = _pose_scores(score)
    best = _best(poses)
    if not best:
        return
    is_guess = poses < _MIN_PERSON_SCORE * best
    if whole_image is not None:
        is_guess |= whole_image & (poses < _MIN_WHOLE_IMAGE_SCORE * (1 if whole_image.all() else best))
    if best < _NEAR_ZERO and _jumps_about(keypoints[poses > 0]):
        is_guess[:] = True
    keypoints[is_guess[:, None] | (score < _MIN_JOINT_SCORE * best)] = 0
    if best < _TYPICAL_BEST[0]:
        np.minimum(score / best, 1, out=score)


def _pose_scores(score: Float[np.ndarray, "*batch J"]) -> Float[np.ndarray, "*batch"]:
    """The mean score of the best third of each detection's joints, since the others may be hidden."""
    top = np.sort(score, axis=-1)[..., -max(score.shape[-1] // 3, 1) :]
    return top.sum(axis=-1) / np.maximum(np.count_nonzero(top, axis=-1), 1)


def _best(pose_scores: Float[np.ndarray, "*batch"]) -> float:
    """A few detections decide, as the person may be in view for a small part of the recording."""
    top = np.sort(pose_scores[pose_scores > 0])[-_BEST_DETECTIONS:]
    return float(np.median(top)) if len(top) else 0.0


def _jumps_about(keypoints: Float[np.ndarray, "M J 3"]) -> bool:
    """Whether joints move as far from one detection to the next as they are from each other."""
    points = keypoints[..., :2]
    if len(points) < 2:
        return True
    return bool(np.median(np.abs(np.diff(points, axis=0))) > 0.5 * np.median(np.abs(np.diff(points, axis=1))))
