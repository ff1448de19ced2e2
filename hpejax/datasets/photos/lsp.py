"""Leeds Sports Pose (LSP) and LSP-extended: `joints.mat` and `images/`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from hpejax.datasets.people import People, person_boxes
from hpejax.errors import require
from hpejax.formats.media.photos import list_photos, photo_size
from hpejax.skeletons import Skeleton
from hpejax.structures import Boxes

_LEGS = "right_ankle right_knee right_hip left_hip left_knee left_ankle"
_ARMS = "right_wrist right_elbow right_shoulder left_shoulder left_elbow left_wrist"
LSP = Skeleton.from_names(f"{_LEGS} {_ARMS} neck head_top".split())

_TRAINING_IMAGES = 1000
_MARGIN = 1.32  # LSP's own crops are so much longer than the pose, at the median.
_MAX_SHARE_OUTSIDE = 0.2  # Of the poses. With more leaving their images, the labels are for another image size.


def parse(content: Mapping[str, Any], path: epath.Path) -> People:
    """The people of a `joints.mat`. The two sets differ in the order of their axes, and in their third number."""
    joints = np.atleast_3d(content["joints"])
    extended = joints.shape[:2] == (len(LSP), 3)
    require(extended or joints.shape[:2] == (3, len(LSP)), f"its `joints` have shape {joints.shape}, unlike LSP's.")
    joints = joints.transpose((2, 0, 1) if extended else (2, 1, 0))
    folder = path.parent / "images"
    numbered = [(re.fullmatch(r"im(\d+)", photo.stem), photo) for photo in list_photos(folder)]
    photos = {int(match[1]) - 1: photo for match, photo in numbered if match}
    require(photos, f"{folder} holds no images named like im0001.jpg.")
    require(min(photos) >= 0 and max(photos) < len(joints), f"it labels images 1 to {len(joints)}, unlike {folder}.")

    rows = np.array(list(photos))
    sizes = [photo_size(photo) for photo in photos.values()]
    keypoints = np.where((joints[rows, :, 2:] > 0) | (not extended), joints[rows, :, :2], np.nan)
    outside = (keypoints > np.array(sizes)[:, None]).any(axis=(1, 2))
    require(
        outside.mean() < _MAX_SHARE_OUTSIDE,
        "its joints lie outside the images. The release at original size has a joints.mat of its own.",
    )
    split = np.where(extended | (rows < _TRAINING_IMAGES), "train", "test")
    if extended:
        boxes = person_boxes(keypoints, _MARGIN)
    else:
        boxes = Boxes(np.stack([Boxes.of_image(size).corners for size in sizes]))
    return People.of(list(photos.values()), keypoints, LSP, boxes, split=split)
