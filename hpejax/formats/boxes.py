"""Where the user says that people are."""

import collections
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Float

from hpejax.errors import reading, require
from hpejax.formats.archives import read_json
from hpejax.structures.boxes import PERSON_MARGIN, PERSON_MIN_ASPECT, Boxes

_MIN_SCORE = 0.5
_PERSON = 1  # COCO's category.
_EXPECTED = "a list of detections, each with `image_id` and `bbox`"


def read_boxes(
    given: str, files: Sequence[epath.Path], count: int, *, is_video: bool
) -> dict[int, Float[np.ndarray, "P 4"]]:
    """The boxes in each of `count` pictures that has any, as (centre x, centre y, width, height) with a margin.

    Args:
        given: LEFT,TOP,WIDTH,HEIGHT, which holds for every photo or for a video's first frame; or a JSON file.
        files: the pictures, unless they are a video's frames.
    """
    if re.fullmatch(r"[-\d.,\s]+", given):
        with reading(f"`boxes={given}`", "LEFT,TOP,WIDTH,HEIGHT"):
            return dict.fromkeys(range(1 if is_video else count), _boxes([re.split(r"[,\s]+", given.strip())]))
    with reading(given, _EXPECTED):
        found, places = collections.defaultdict(list), _places(files, count)
        records = _records(read_json(epath.Path(given)))
        for record in records:
            place = places.get(_plain(record["image_id"]))
            if place is not None and float(record.get("score", 1)) >= _MIN_SCORE:
                found[place].append(record["bbox"])
        named = f"a file's name, such as {files[0].name}, or its number" if files else "a frame's number, from 0"
        require(found, f"it has no person with a score of {_MIN_SCORE} in this input. An `image_id` is {named}.")
        return {place: _boxes(boxes) for place, boxes in found.items()}


def _records(document: Any) -> list[dict[str, Any]]:
    """Of a detector's results, or of an annotation file."""
    if isinstance(document, dict):
        names = {image["id"]: image["file_name"] for image in document["images"]}
        kinds = {kind["id"] for kind in document["categories"] if kind.get("keypoints") or kind["name"] == "person"}
        records = [row for row in document["annotations"] if row["category_id"] in kinds and not row.get("iscrowd")]
        return [row | {"image_id": names[row["image_id"]]} for row in records]
    one_kind = len({row.get("category_id") for row in document}) == 1
    return [row for row in document if one_kind or row.get("category_id") == _PERSON]


def _places(files: Sequence[epath.Path], count: int) -> dict[str, int]:
    if not files:
        return {str(number): number for number in range(count)}
    names = collections.Counter(file.name for file in files).most_common(1)[0]
    require(names[1] == 1, f"several photos are named {names[0]}, so its boxes could be any one's. Run one folder.")
    return {_plain(name): number for number, file in enumerate(files) for name in (file.stem, file.name)}


def _plain(image: str | int) -> str:
    name = str(image).replace("\\", "/").rpartition("/")[2]
    return str(int(name)) if name.isdecimal() else name


def _boxes(rows: Sequence[Sequence[Any]]) -> Float[np.ndarray, "P 4"]:
    boxes = np.array(rows, np.float32)
    valid = boxes.shape[1:] == (4,) and (np.abs(boxes) < 1e6).all() and (boxes[:, 2:] > 1).all()
    require(valid, "a box is left, top, width and height in pixels, and over a pixel in size.")
    return Boxes.from_corner_size(boxes).padded(PERSON_MARGIN, PERSON_MIN_ASPECT).center_size
