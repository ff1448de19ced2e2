"""MPII Human Pose: the release's MATLAB file, or the JSON files that most code bases use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from hpejax import skeletons
from hpejax.datasets.people import People
from hpejax.datasets.photos.conventions import image_folder, split_in_name, struct_list
from hpejax.errors import require
from hpejax.structures.boxes import PERSON_MARGIN, Boxes

MPII = skeletons.load("mpii16")

# In pixels, for a `scale` of 1.
_PERSON_HEIGHT = 200
_CENTER_OFFSET = (0, 15)  # The labelled centre lies a little above a person's middle.

_HEAD_SIZE = 0.6  # Of the head box's diagonal, by the definition of PCKh.


def has_records(document: object) -> bool:
    """Whether this JSON is MPII's, with labels."""
    return isinstance(document, list) and any(isinstance(row, dict) and "joints_vis" in row for row in document)


def parse_release(content: Mapping[str, Any], path: epath.Path) -> People:
    """The people of the MATLAB file. Its test images have no labels, so all that is read is for training."""
    records = []
    for image in struct_list(content["RELEASE"]["annolist"]):
        for person in struct_list(image.get("annorect")):
            groups = struct_list(person.get("annopoints"))
            points = [point for group in groups for point in struct_list(group.get("point"))]
            if not (points and struct_list(person.get("objpos")) and np.size(person.get("scale", []))):
                continue
            joints = np.zeros((len(MPII), 2))
            labelled = np.zeros(len(MPII))
            for point in points:
                joints[int(point["id"])] = point["x"], point["y"]
                labelled[int(point["id"])] = 1
            record = {
                "image": image["image"]["name"],
                "joints": joints,
                "joints_vis": labelled,
                "center": [person["objpos"][axis] for axis in "xy"],
                "scale": person["scale"],
                "head_box": [float(person[key]) for key in ("x1", "y1", "x2", "y2")],
            }
            records.append(record)
    return parse_records(records, path)


def parse_records(records: Sequence[Mapping[str, Any]], path: epath.Path) -> People:
    """The people of a JSON file, whose pixels count from 1."""
    require(records, "nobody in it has labelled joints.")

    def column(key: str) -> np.ndarray:
        return np.array([record[key] for record in records], float)

    folder = image_folder(records[0]["image"], path)
    photos = [folder / record["image"] for record in records]
    keypoints = np.where(column("joints_vis")[..., None] > 0, column("joints") - 1, np.nan)
    scale = column("scale")
    center = column("center") - 1 + scale[:, None] * _CENTER_OFFSET
    side = PERSON_MARGIN * _PERSON_HEIGHT * scale
    boxes = Boxes.from_center_size(np.column_stack([center, side, side]))
    heads = Boxes(np.array([record.get("head_box", [np.nan] * 4) for record in records], float))
    head_size = _HEAD_SIZE * np.linalg.norm(heads.size, axis=-1)
    return People.of(photos, keypoints, MPII, boxes, split=split_in_name(path), head_size=head_size)
