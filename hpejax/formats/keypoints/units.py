"""What a file's coordinates count: pixels, fractions of the image, or neither."""

import logging

import numpy as np
from jaxtyping import Float

from hpejax.errors import require
from hpejax.formats.keypoints.presence import THREE_D
from hpejax.formats.sizes import Size
from hpejax.skeletons import Skeleton

_log = logging.getLogger(__name__)

# Fractions pass 1 in a close-up, but not by so much. No person lies within so many pixels of the corner.
_MAX_FRACTION = 8
_MIN_SHARE_IN_IMAGE = 0.1  # Low, as detectors place hidden joints outside a close-up.
_MAX_DEPTH_STD_RATIO = 0.5  # A true depth removes foreshortening, which is most of a bone's change in length.
_SAMPLED_POSES = 2000
_MAX_HIP_OFFSET = 0.02  # Metres. MediaPipe's world landmarks are centred between the hips.


def are_fractions(keypoints: Float[np.ndarray, "M J 3"]) -> bool:
    """Whether the joints that are present are fractions of the image rather than pixels."""
    x, y, score = np.moveaxis(keypoints, -1, 0)
    extent = np.maximum(np.abs(x), np.abs(y))[score > 0]
    return bool(len(extent)) and bool(np.median(extent) < _MAX_FRACTION)


def scale_to_pixels(keypoints: Float[np.ndarray, "M J 3"], size: Size | None, *, may_be_signed: bool = False) -> None:
    """Scales one camera's fractions in place, or checks its pixels against the size.

    Args:
        may_be_signed: the format may also run from -1 to 1 across the image, as OpenPose's does.
    """
    present = keypoints[..., 2] > 0
    points = keypoints[present][:, :2]
    if are_fractions(keypoints):
        require(
            size,
            "its coordinates are fractions of the image, not pixels. Give the image's size, as in "
            "`image_size=1920x1080`.",
        )
        if may_be_signed and points.min() < 0 and np.abs(points).max() <= 1:
            points = (points + 1) / 2
        keypoints[present, :2] = points * size
    elif size and len(points):
        require(
            np.mean(((points >= 0) & (points <= size)).all(axis=-1)) >= _MIN_SHARE_IN_IMAGE,
            f"its keypoints lie outside an image of {size[0]}x{size[1]}. Correct `image_size=`, which takes one size "
            "for each camera.",
        )


def warn_of_fractions(keypoints: Float[np.ndarray, "*batch J 3"]) -> None:
    """For a poses file, which must open as it was stored."""
    if keypoints[..., :2].min() >= 0 and 0 < keypoints[..., :2].max() <= 1:
        _log.warning("These keypoints lie between 0 and 1. If they are fractions of the image, give `image_size=`.")


def refuse_world_landmarks(keypoints: Float[np.ndarray, "M J 3"], skeleton: Skeleton) -> None:
    """MediaPipe's metres about the hips would pass for fractions of the image."""
    if {"left_hip", "right_hip"} <= set(skeleton.joints) and are_fractions(keypoints):
        hips = keypoints[:, [skeleton.joints.index(f"{side}_hip") for side in ("left", "right")]]
        middles = hips[(hips[..., 2] > 0).all(axis=-1)][..., :2].mean(axis=1)
        require(
            not len(middles) or np.median(np.abs(middles).max(axis=-1)) > _MAX_HIP_OFFSET,
            "its coordinates are centred on the hips, as MediaPipe's world landmarks in metres are. Give the image "
            "landmarks, or pixels.",
        )


def refuse_depth(points: Float[np.ndarray, "M J 3"], skeleton: Skeleton) -> None:
    """For an array that does not say what its third number is. If it steadies the bones' lengths, it is a depth."""
    ends = points[:: len(points) // _SAMPLED_POSES + 1, np.array(skeleton.bones(), int).reshape(-1, 2)]
    ends = ends[(np.isfinite(ends) & (ends != 0)).all(axis=(1, 2, 3))]
    if ends.size:
        bones = ends[:, :, 0] - ends[:, :, 1]
        std_2d, std_3d = (np.linalg.norm(bones[..., :axes], axis=-1).std(axis=0).sum() for axes in (2, 3))
        require(not std_3d < _MAX_DEPTH_STD_RATIO * std_2d, THREE_D)
