"""The bounding boxes that the user gives: as values, or in a JSON file of COCO detections."""

import collections
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Real

from hpejax.errors import UserError, reading, require
from hpejax.formats.archives import read_json
from hpejax.runtime.files import PathLike
from hpejax.structures.boxes import PERSON_MARGIN, PERSON_MIN_ASPECT, Boxes

# A file, or boxes as `Boxes` or as (left, top, width, height).
GivenBoxes = PathLike | Boxes | Sequence[float] | Sequence[Sequence[float]] | Real[np.ndarray, "*P 4"]

_MIN_SCORE = 0.5
_MAX_COORDINATE = 1e6  # Pixels. Far past any image.
_PERSON = 1  # COCO's category.
_EXPECTED = "a list of detections, each with `image_id` and `bbox`"
_INVALID = "a bounding box is left, top, width and height in pixels, and over a pixel in size."


def read_boxes(given: GivenBoxes, files: Sequence[epath.Path], count: int, *, is_video: bool) -> dict[int, Boxes]:
    """The people's bounding boxes in each picture.

    Args:
        given: a JSON file; or one box or several, which hold for every photo or for a video's first frame. A box may
            also be the text "LEFT,TOP,WIDTH,HEIGHT".
        files: the pictures, unless they are a video's frames.
        count: the number of pictures.
        is_video: whether they are frames.

    Returns:
        The boxes, with the margin that models are trained with, under the number of each picture that has any.

    Example:
        >>> read_boxes((10, 20, 40, 80), [], 100, is_video=True)[0].center_size
        array([[ 30.,  60.,  50., 100.]])
    """
    values: object = given
    if isinstance(given, Boxes):
        values = np.concatenate([given.corners[..., :2], given.size], axis=-1)
    elif isinstance(given, str) and re.fullmatch(r"[-\d.,\s]+", given):
        values = re.split(r"[,\s]+", given.strip())
    elif isinstance(given, str | os.PathLike):
        return _read_file(epath.Path(given), files, count)
    return dict.fromkeys(range(1 if is_video else count), _with_margin(values, "`boxes=`"))


def _read_file(path: epath.Path, files: Sequence[epath.Path], count: int) -> dict[int, Boxes]:
    pictures = _picture_numbers(path, files, count)
    found = collections.defaultdict(list)
    with reading(path, _EXPECTED):
        for record in _records(read_json(path)):
            picture = pictures.get(_image_key(record["image_id"]))
            if picture is not None and float(record.get("score", 1)) >= _MIN_SCORE:
                found[picture].append(record["bbox"])
    named = f"a file's name, such as {files[0].name}, or its number" if files else "a frame's number, from 0"
    require(found, f"{path}: it has no person with a score of {_MIN_SCORE} in this input. An `image_id` is {named}.")
    return {picture: _with_margin(boxes, str(path)) for picture, boxes in found.items()}


def _records(document: Any) -> list[dict[str, Any]]:
    """The people in a detector's results, or in an annotation file."""
    if isinstance(document, dict):
        names = {image["id"]: image["file_name"] for image in document["images"]}
        kinds = {kind["id"] for kind in document["categories"] if kind.get("keypoints") or kind["name"] == "person"}
        records = [row for row in document["annotations"] if row["category_id"] in kinds and not row.get("iscrowd")]
        return [row | {"image_id": names[row["image_id"]]} for row in records]
    one_kind = len({row.get("category_id") for row in document}) == 1
    return [row for row in document if one_kind or row.get("category_id") == _PERSON]


def _picture_numbers(path: epath.Path, files: Sequence[epath.Path], count: int) -> dict[str, int]:
    """Each picture's number, under every `image_id` that may stand for it."""
    if not files:
        return {str(number): number for number in range(count)}
    name, uses = collections.Counter(file.name for file in files).most_common(1)[0]
    require(uses == 1, f"{path}: several photos are named {name}, so its boxes are ambiguous. Give one folder.")
    return {_image_key(name): number for number, file in enumerate(files) for name in (file.stem, file.name)}


def _image_key(image: str | int) -> str:
    """Without folders or leading zeros."""
    name = str(image).replace("\\", "/").rpartition("/")[2]
    return str(int(name)) if name.isdecimal() else name


def _with_margin(values: object, source: str) -> Boxes:
    try:
        boxes = np.array(values, float, ndmin=2)
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"{source}: {_INVALID}") from None
    require(len(boxes) and boxes.shape[1:] == (4,), f"{source}: {_INVALID}")
    require((np.abs(boxes) < _MAX_COORDINATE).all() and (boxes[:, 2:] > 1).all(), f"{source}: {_INVALID}")
    return Boxes.from_corner_size(boxes).padded(PERSON_MARGIN, PERSON_MIN_ASPECT)
