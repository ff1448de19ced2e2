"""COCO's annotation file of keypoints, with whichever skeleton its category has."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from hpejax.datasets.people import People, person_boxes
from hpejax.datasets.photos.conventions import image_folder, split_in_name
from hpejax.errors import require
from hpejax.formats.media.photos import photo_size
from hpejax.skeletons import Skeleton
from hpejax.structures import Boxes


def has_keypoints(document: object) -> bool:
    """Whether this JSON is a COCO annotation file with keypoints."""
    return (
        isinstance(document, dict)
        and bool(document.get("images") and document.get("annotations"))
        and any(category.get("keypoints") for category in document.get("categories", ()))
    )


def parse(document: Mapping[str, Any], path: epath.Path) -> People:
    """The people of an annotation file. Crowds are left out."""
    folder = image_folder(document["images"][0]["file_name"], path)
    categories = [category for category in document["categories"] if category.get("keypoints")]
    require(
        all(category["keypoints"] == categories[0]["keypoints"] for category in categories),
        f"its categories {', '.join(c['name'] for c in categories)} have different keypoints. Keep one of them.",
    )
    skeleton = _skeleton(categories[0])
    wanted = {category["id"] for category in categories}
    records = [
        record | {"keypoints": record.get("keypoints") or [0] * 3 * len(skeleton)}
        for record in document["annotations"]
        if record["category_id"] in wanted
    ]
    for record in records:
        count = len(record["keypoints"]) / 3
        require(count == len(skeleton), f"annotation {record.get('id')} has {count:g} joints, not {len(skeleton)}.")
    triples = np.array([record["keypoints"] for record in records], float).reshape(-1, len(skeleton), 3)
    crowd = np.array([bool(record.get("iscrowd")) for record in records], bool)
    keypoints = np.where((triples[..., 2:] > 0) & ~crowd[:, None, None], triples[..., :2], np.nan)
    given = np.array([record.get("bbox") or [0] * 4 for record in records], float).reshape(-1, 2, 2)
    has_box = (given[:, 1] > 0).all(axis=-1, keepdims=True)
    boxes = Boxes(np.where(has_box, person_boxes(given.cumsum(axis=1)).corners, person_boxes(keypoints).corners))

    images = {image["id"]: image for image in document["images"]}
    ids = [record["image_id"] for record in records]
    for image in map(images.__getitem__, dict.fromkeys(ids)):
        _check_size(folder / image["file_name"], image)
    photos = [folder / images[image]["file_name"] for image in ids]
    coco = {"category": categories[0], "annotations": records}
    return People.of(photos, keypoints, skeleton, boxes, split=split_in_name(path), image_id=ids, coco=coco)


def _skeleton(category: Mapping[str, Any]) -> Skeleton:
    """A human's limbs follow from the names. Any other's are the file's own, which count from 1 as a rule."""
    implied = Skeleton.from_names(category["keypoints"])
    links = np.array(category.get("skeleton") or [], int)
    if len(implied.limbs) >= len(implied) - 2 > 0 or not links.size:
        return implied
    return Skeleton.from_json({"joints": category["keypoints"], "limbs": (links - min(links.min(), 1)).tolist()})


def _check_size(path: epath.Path, image: Mapping[str, Any]) -> None:
    size = photo_size(path)
    labelled = tuple(int(image.get(side) or 0) for side in ("width", "height"))
    require(
        size == labelled or not all(labelled),
        f"{path} is {size[0]}x{size[1]} when upright, but was labelled at {labelled[0]}x{labelled[1]}. "
        + ("The labelling tool ignored its EXIF rotation: remove that tag." if size == labelled[::-1] else "Resized?"),
    )
