"""Finds the people in one picture: a bounding box for each, and then the pose that fills it."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from hpejax.detection.detr import Found
from hpejax.detection.estimator import Estimate, Estimator, Picture, View
from hpejax.skeletons import Skeleton
from hpejax.structures import Boxes
from hpejax.tracking.people import center_and_radius

MAX_PEOPLE = 16  # In a picture. Of a larger crowd, the largest are kept.
MIN_SCORE = 0.5  # Of an estimate. Below it, nobody is in the region.
SURE_BOX = 0.7  # The box score for a new person.

_MIN_BOX = 0.2  # The box score that is enough for somebody who is being followed.
_SAME_BOX = 0.75  # Their overlap.
_MIN_SIDE = 32  # Pixels. Smaller people have no limbs to find.
OUTLINE = 0.05  # A person's outline lies this share of their size outside their joints.
_MIN_OVERLAP = 0.3  # Of a pose's outline with its box.
_SURE_POSE = 0.6  # The quality from which no other start is tried.
_SURE_PROPOSAL = 0.8
_MAX_PROPOSED_OVERLAP = 0.1
_PASSES = 3
_SAME_POSE = 0.3  # Body radii between two estimates of one person.


class Networks(NamedTuple):
    estimator: Estimator
    finder: Callable[[UInt8[np.ndarray, "H W 3"]], Found]


def find_boxes(networks: Networks, picture: Picture) -> Found:
    """Those that may be people, each once. The sure ones come first, and among them the largest."""
    boxes, scores = _with_proposed(networks.finder(picture.on_host()), networks.estimator, picture)
    is_repeated = ((boxes.iou(boxes) > _SAME_BOX) & (scores > scores[:, None])).any(axis=1)
    sides = boxes.size.max(axis=-1)
    order = np.lexsort([-sides, scores < SURE_BOX])
    order = order[(~is_repeated & (scores >= _MIN_BOX) & (sides >= _MIN_SIDE))[order]][:MAX_PEOPLE]
    return Found(boxes[order], scores[order])


def in_boxes(estimator: Estimator, picture: Picture, boxes: Boxes, rows: Sequence[int]) -> dict[int, Estimate]:
    """The person in each of these rows of `boxes` that holds one, the most convincing first."""
    if not rows:
        return {}
    proposals = estimator.proposals(picture.on_host())
    best = {row: _in_box(estimator, picture, boxes, row, proposals) for row in rows}
    people: dict[int, Estimate] = {}
    for row in sorted(rows, key=lambda row: -best[row][0]):
        quality, estimate = best[row]
        if quality and not any(is_same(estimate, other, estimator.skeleton) for other in people.values()):
            people[row] = estimate
    return people


def overlap(estimate: Estimate, box: Boxes, picture: Picture) -> float:
    """The intersection over union of a pose's outline with a box; or 0 if it is no pose of whoever is in that box."""
    share = outlines([estimate], picture).iou(box[None]).item()
    return share if share >= _MIN_OVERLAP and estimate.score >= MIN_SCORE else 0


def outlines(people: Sequence[Estimate], picture: Picture) -> Boxes:
    """Each one's bounding box inside the picture."""
    tight = Boxes(np.reshape([Boxes.around(person.keypoints[:, :2]).corners for person in people], (-1, 4)))
    return Boxes(np.clip(tight.grown(OUTLINE).corners, 0, np.tile(picture.size, 2)))


def pose_distance(
    first: Float[np.ndarray, "*#batch J 3"], second: Float[np.ndarray, "*#batch J 3"], skeleton: Skeleton
) -> Float[np.ndarray, "*batch"]:
    """The mean distance between their joints in body radii, whichever way round left and right are."""

    def mean_distance(other: np.ndarray) -> np.ndarray:
        weights = first[..., 2] * other[..., 2] + 1e-9
        return np.average(np.linalg.norm(other[..., :2] - first[..., :2], axis=-1), axis=-1, weights=weights)

    radius = np.maximum(center_and_radius(first)[1], center_and_radius(second)[1]).clip(1e-6)
    return np.minimum(mean_distance(second), mean_distance(second[..., list(skeleton.mirror), :])) / radius


def is_same(first: Estimate, second: Estimate, skeleton: Skeleton) -> bool:
    return bool(pose_distance(first.keypoints, second.keypoints, skeleton) < _SAME_POSE)


def _with_proposed(found: Found, estimator: Estimator, picture: Picture) -> Found:
    """DETR now and then overlooks a plain, large person, of whom the estimator and its own finder are both sure."""
    boxes, scores = found
    people = estimator(View(picture, region) for region in estimator.proposals(picture.on_host()))
    proposed = outlines([x for x in people if x.score * x.keypoints[:, 2].mean() >= _SURE_PROPOSAL], picture)
    proposed = proposed[proposed.iou(boxes[scores >= SURE_BOX]).max(axis=1, initial=0) < _MAX_PROPOSED_OVERLAP]
    return Found(Boxes(np.vstack([boxes.corners, proposed.corners])), np.append(scores, [SURE_BOX] * len(proposed)))


def _in_box(
    estimator: Estimator, picture: Picture, boxes: Boxes, row: int, proposals: Iterable[np.ndarray]
) -> tuple[float, Estimate]:
    """The best pose and its quality, which is 0 if it does not fill the box."""
    box = boxes[row]

    def refined(regions: Sequence[np.ndarray]) -> list[tuple[float, Estimate]]:
        for _ in range(_PASSES):
            estimates = estimator(View.among(picture, region, boxes, row) for region in regions)
            regions = [estimate.region for estimate in estimates]
        return [(overlap(x, box, picture) * float(x.score * x.keypoints[:, 2].mean()), x) for x in estimates]

    likeliest, *rest = estimator.regions_of(box)
    near = [region for region in proposals if (np.abs(region[:2] - box.center) < box.size).all()]
    tried = refined([likeliest, *near])
    if max(quality for quality, _ in tried) < _SURE_POSE:
        tried += refined(rest)
    return max(tried, key=lambda candidate: candidate[0])
