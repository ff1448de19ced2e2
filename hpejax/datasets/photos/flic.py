"""Frames Labeled In Cinema (FLIC): `examples.mat` and `images/`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from hpejax.datasets.people import People
from hpejax.datasets.photos.conventions import image_folder, struct_list
from hpejax.skeletons import Skeleton
from hpejax.structures import Boxes

_COLUMNS = {
    "left_shoulder": 0,
    "left_elbow": 1,
    "left_wrist": 2,
    "right_shoulder": 3,
    "right_elbow": 4,
    "right_wrist": 5,
    "left_hip": 6,
    "right_hip": 9,
    "left_eye": 12,
    "right_eye": 13,
    "nose": 16,
}
_BOX_IN_TORSOS = 2.4  # The side of the bounding box of an upper body with its arms out, in heights of the torso box.


def parse(content: Mapping[str, Any], path: epath.Path) -> People:
    """The people of an `examples.mat`, whose pixels count from 1."""
    examples = struct_list(content["examples"])
    folder = image_folder(examples[0]["filepath"], path)
    keypoints = np.array([example["coords"].T[list(_COLUMNS.values())] for example in examples]) - 1.0
    torsos = Boxes.around(np.array([example["torsobox"] for example in examples]).reshape(-1, 2, 2) - 1.0)
    side = _BOX_IN_TORSOS * torsos.size[:, 1]
    boxes = Boxes.from_center_size(np.column_stack([torsos.center, side, side]))
    split = ["test" if example["istest"] else "train" for example in examples]
    photos = [folder / example["filepath"] for example in examples]
    return People.of(photos, keypoints, Skeleton.from_names(_COLUMNS), boxes, split=split)
