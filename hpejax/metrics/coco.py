"""COCO's average precision of keypoints, from pycocotools."""

import contextlib
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Shaped

from hpejax.errors import import_extra
from hpejax.skeletons.anatomy import standard_name

# How far COCO's labellers disagree on each part, as a share of the person's size.
_SIGMAS = {"nose": 0.026, "eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062}
_SIGMAS |= {"hip": 0.107, "knee": 0.087, "ankle": 0.089}
_OTHER_SIGMA = 0.07
_MASK_SHARE = 0.53  # Of a person's bounding box, for annotations without an area.


def keypoint_ap(
    keypoints: Float[np.ndarray, "N J 3"],
    image_ids: Shaped[np.ndarray, " N"],
    category: Mapping[str, Any],
    annotations: Sequence[Mapping[str, Any]],
) -> dict[str, float]:
    """`ap`, `ap50`, `ap75` and `ar` over the images that have an estimate. Mean confidence ranks the estimates."""
    coco, evaluation = (import_extra(f"pycocotools.{name}", "evaluation") for name in ("coco", "cocoeval"))
    numbers = {image: number for number, image in enumerate(dict.fromkeys(image_ids.tolist()), 1)}
    records = [record for record in annotations if record["image_id"] in numbers]
    results = [
        {"image_id": numbers[image], "category_id": 1, "keypoints": pose.ravel().tolist(), "score": pose[:, 2].mean()}
        for image, pose in zip(image_ids.tolist(), keypoints.astype(float), strict=True)
    ]
    parts = [standard_name(name).rpartition("_")[2] for name in category["keypoints"]]
    with contextlib.redirect_stdout(io.StringIO()):
        ground_truth = coco.COCO()
        ground_truth.dataset = {
            "info": {},
            "images": [{"id": number} for number in numbers.values()],
            "categories": [{"id": 1}],
            "annotations": [_complete(row, n, numbers[row["image_id"]]) for n, row in enumerate(records, 1)],
        }
        ground_truth.createIndex()
        scores = evaluation.COCOeval(ground_truth, ground_truth.loadRes(results), "keypoints")
        scores.params.kpt_oks_sigmas = np.array(category.get("sigmas") or [_SIGMAS.get(p, _OTHER_SIGMA) for p in parts])
        scores.evaluate()
        scores.accumulate()
        scores.summarize()
    return {key: float(scores.stats[index]) for key, index in {"ap": 0, "ap50": 1, "ap75": 2, "ar": 5}.items()}


def _complete(record: Mapping[str, Any], number: int, image: int) -> dict[str, Any]:
    """With the fields that labelling tools tend to leave out."""
    triples = np.reshape(record["keypoints"], (-1, 3))
    labelled = triples[triples[:, 2] > 0, :2]
    box = record.get("bbox") or ([*labelled.min(axis=0), *np.ptp(labelled, axis=0)] if len(labelled) else [0] * 4)
    fields = {"id": number, "image_id": image, "category_id": 1, "bbox": box, "num_keypoints": len(labelled)}
    area = record.get("area") or _MASK_SHARE * box[2] * box[3]
    return fields | {"keypoints": record["keypoints"], "area": area, "iscrowd": record.get("iscrowd", 0)}
