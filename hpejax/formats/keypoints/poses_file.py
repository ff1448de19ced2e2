"""Checks the arrays of a poses file."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpejax.errors import require
from hpejax.formats.keypoints import units
from hpejax.formats.keypoints.naming import SkeletonHint, resolve_skeleton
from hpejax.formats.keypoints.presence import clean_keypoints, drop_guesses
from hpejax.formats.sizes import Sizes, size_of_each
from hpejax.formats.timing import checked_fps
from hpejax.structures.poses import GROUND_TRUTHS, ROW_LABELS, Poses


def poses_from_arrays(
    arrays: Mapping[str, Any], hint: SkeletonHint | None = None, typical: Sequence[str] = ()
) -> Poses:
    """Checks and cleans the arrays of a poses file. Without `joint_names`, see `resolve_skeleton`."""
    shape = np.shape(arrays["keypoints"])
    require(len(shape) == 4, f"`keypoints` must have shape (rows, views, joints, 3), not {shape}.")
    require(all(shape), "it holds no poses.")
    rows, views, joints = shape[:3]
    keypoints = clean_keypoints(arrays["keypoints"])
    for view in range(views):
        drop_guesses(keypoints[:, view])
    names = np.asarray(arrays["joint_names"]).astype(str).tolist() if "joint_names" in arrays else None
    skeleton = resolve_skeleton(keypoints, names, hint or SkeletonHint(), typical)

    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(ROW_LABELS, (rows,))
    shapes |= {name: (rows, views, joints, size) for name, size in GROUND_TRUTHS.items()}
    optional: dict[str, Any] = {}
    for name in shapes.keys() & arrays.keys():
        array = optional[name] = np.asarray(arrays[name], np.float32 if name in GROUND_TRUTHS else None)
        require(array.shape == shapes[name], f"`{name}` must have shape {shapes[name]}, not {array.shape}.")
    for name in {"frame", "time"} & optional.keys():
        is_numeric = optional[name].dtype.kind in "iuf"
        require(is_numeric and (np.abs(optional[name]) < 2**53).all(), f"`{name}` must hold finite numbers.")
    return Poses(keypoints, skeleton, fps=checked_fps(arrays.get("fps")), **optional)


def in_pixels(poses: Poses, image_size: Sizes | None) -> Poses:
    """With each view's fractions of the image scaled to its size, if one is given."""
    sizes = size_of_each(image_size, poses.views)
    if not any(sizes):
        units.warn_of_fractions(poses.keypoints)
        return poses
    keypoints = poses.keypoints.copy()
    for view, size in enumerate(sizes):
        units.scale_to_pixels(keypoints[:, view], size)
    return dataclasses.replace(poses, keypoints=keypoints)
