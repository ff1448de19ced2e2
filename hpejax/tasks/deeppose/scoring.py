"""DeepPose's scores and pictures."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from hpejax import metrics, skeletons, viz
from hpejax.datasets.people import People
from hpejax.errors import UserError
from hpejax.metrics.coco import keypoint_ap
from hpejax.protocols import Report
from hpejax.skeletons import Skeleton
from hpejax.skeletons.anatomy import SIDES
from hpejax.tasks.deeppose.canvases import cut
from hpejax.tasks.deeppose.networks import TYPICAL_DIAMETER, diagonals, diameter

_log = logging.getLogger(__name__)

_LIMB_CLASSES = {
    "upper_arm": ("shoulder", "elbow"),
    "lower_arm": ("elbow", "wrist"),
    "upper_leg": ("hip", "knee"),
    "lower_leg": ("knee", "ankle"),
}
_CHAINS = (("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist"))
_REPORTED_PARTS = ("elbow", "wrist")  # Those that FLIC is scored on.
_HEADLINES = ("pcp", "pdj", "pdj10")
_SHOWN = 8  # People in the picture of poses.
_SHOWN_SIDE = 480

Points = Float[Any, "N J 2"]


def report(estimates: Float[np.ndarray, "N stages J 3"], people: People) -> Report:
    """The scores and pictures of every stage's estimates, for people who have the model's joints."""
    stages = {f"stage{n + 1}": estimates[:, n, :, :2] for n in range(estimates.shape[1])}
    baseline = _mean_pose(people)
    last = estimates[:, -1]
    scores = score(last[..., :2], people) | _observer_centric_scores(last[..., :2], people) | _coco_scores(last, people)
    if len(stages) > 1:
        for name, points in stages.items():
            scores |= {f"{name}_{key}": value for key, value in score(points, people).items() if key in _HEADLINES}
    scores |= {f"baseline_{key}": value for key, value in score(baseline, people).items()}
    pictures: dict[str, Callable[[], Figure]] = {
        "poses": functools.partial(_sheet, estimates, people),
        "pdj": functools.partial(_curves, stages | {"mean pose": baseline}, people),
    }
    return Report(scores, pictures)


def score(points: Points, people: People) -> dict[str, float]:
    """Each score that these joints and their ground truth allow, as a fraction."""
    ground_truth: Points = people.keypoints
    skeleton = people.skeleton
    classes = _limb_classes(skeleton)

    def per_class(strict: bool) -> dict[str, float]:
        return _means(
            {name: metrics.pcp(points, ground_truth, limbs, strict=strict) for name, limbs in classes.items()}
        )

    def detected(size: Any, threshold: float) -> np.ndarray:
        return np.asarray(metrics.detected_joints(points, ground_truth, size, threshold=threshold))

    strict = per_class(True)
    torso = _torso(people)
    values: dict[str, Any] = {"pcp": list(strict.values()), "pcp_loose": list(per_class(False).values())}
    values |= {f"pcp_{name}": value for name, value in strict.items() if name in _LIMB_CLASSES}
    values |= {"pdj": detected(torso, 0.2), "pdj10": detected(torso, 0.1)}
    for part in _REPORTED_PARTS:
        values[f"pdj_{part}"] = values["pdj"][:, [name.endswith(f"_{part}") for name in skeleton.joints]]
    counted = [name not in ("pelvis", "thorax") for name in skeleton.joints]
    values["pckh"] = detected(people.head_size, 0.5)[:, counted]
    if np.isnan(people.head_size).all() and {"neck", "head_top"} <= set(skeleton.joints):
        neck, top = (ground_truth[:, skeleton.joints.index(name)] for name in ("neck", "head_top"))
        values["pckh_stick"] = detected(np.linalg.norm(top - neck, axis=-1), 0.5)[:, counted]
    return _means(values)


def observer_centric(points: Points, skeleton: Skeleton) -> Points:
    """Left and right as if everybody faced the camera (Eichner and Ferrari, 2012), for legs and arms apart."""
    at = {name: points[:, index] for index, name in enumerate(skeleton.joints)}
    down = at["left_hip"] + at["right_hip"] - at["left_shoulder"] - at["right_shoulder"]
    result = points.copy()
    for chain in _CHAINS:
        across = at[f"right_{chain[0]}"] - at[f"left_{chain[0]}"]
        faces_away = across[:, 0] * down[:, 1] - across[:, 1] * down[:, 0] > 0
        own = [name.partition("_")[2] in chain for name in skeleton.joints]
        result = np.where((faces_away[:, None] & own)[..., None], points[:, list(skeleton.mirror)], result)
    return result


def _mean_pose(people: People) -> Points:
    """The baseline: these very people's mean pose, stretched to each one's box."""
    center = people.boxes.center[:, None]
    size = people.boxes.size[:, None]
    total = np.nan_to_num((people.keypoints - center) / size).sum(axis=0)
    return center + size * total / np.maximum(people.labelled.sum(axis=0), 1)[:, None]


def _observer_centric_scores(points: Points, people: People) -> dict[str, float]:
    skeleton = people.skeleton
    if len(diagonals(skeleton)) < 2:
        return {}
    sided = people.labelled[:, np.ravel(diagonals(skeleton))].all(axis=1)
    relabelled = dataclasses.replace(people, keypoints=observer_centric(people.keypoints, skeleton)).select(sided)
    scores = score(observer_centric(points, skeleton)[sided], relabelled) if sided.any() else {}
    return {f"oc_{key}": scores[key] for key in ("pcp", "pdj", "pdj_elbow", "pdj_wrist") if key in scores}


def _coco_scores(keypoints: Float[np.ndarray, "N J 3"], people: People) -> dict[str, float]:
    if not people.coco:
        return {}
    own = Skeleton.from_names(people.coco["category"]["keypoints"])
    if missing := sorted(set(own.joints) - set(people.skeleton.joints)):
        _log.info("No AP, as the model lacks %s.", ", ".join(missing))
        return {}
    try:
        return keypoint_ap(skeletons.map_joints(keypoints, people.skeleton, own), people.image_id, **people.coco)
    except UserError as error:  # A finished run must not fail for want of an extra.
        _log.warning("No AP. %s", error)
        return {}


def _limb_classes(skeleton: Skeleton) -> dict[str, tuple[tuple[int, int], ...]]:
    """A skeleton with no arms or legs has one class, of all its limbs."""
    index = {name: number for number, name in enumerate(skeleton.joints)}
    classes = {}
    for name, (near, far) in _LIMB_CLASSES.items():
        ends = [(f"{side}_{near}", f"{side}_{far}") for side in SIDES]
        classes[name] = tuple((index[a], index[b]) for a, b in ends if a in index and b in index)
    classes = classes if any(classes.values()) else {"all": skeleton.limbs}
    return {name: limbs for name, limbs in classes.items() if limbs}


def _torso(people: People) -> Float[Any, " N"]:
    if not diagonals(people.skeleton):
        return TYPICAL_DIAMETER * people.boxes.size.max(axis=1)
    return np.asarray(diameter(people.keypoints, people.skeleton))


def _means(values: Mapping[str, Any]) -> dict[str, float]:
    """Of what is known. A key with nothing known is left out."""
    return {key: float(np.nanmean(x, dtype=float)) for key, x in values.items() if np.isfinite(np.asarray(x)).any()}


def _curves(estimates: Mapping[str, Points], people: People) -> Figure:
    ground_truth: Points = people.keypoints
    thresholds = np.linspace(0, 0.5, 26)
    torso = _torso(people)

    def pdj(points: Points, threshold: float) -> float:
        hits = metrics.detected_joints(points, ground_truth, torso, threshold=threshold)
        return 100 * _means({"pdj": hits}).get("pdj", np.nan)

    curves = {name: np.array([pdj(points, t) for t in thresholds]) for name, points in estimates.items()}
    return viz.score_curves(thresholds, curves, xlabel="error, in torso diameters", ylabel="joints detected (PDJ), %")


def _sheet(estimates: Float[np.ndarray, "N stages J 3"], people: People) -> Figure:
    ground_truth = np.nan_to_num(np.dstack([people.keypoints, people.labelled]))
    layers = {"ground truth": ground_truth} | {f"stage {n + 1}": estimates[:, n] for n in range(estimates.shape[1])}
    rows: dict[str, list[np.ndarray]] = {name: [] for name in layers}
    middle = slice(_SHOWN_SIDE // 5, -_SHOWN_SIDE // 5)
    for row in np.unique(np.linspace(0, len(people) - 1, _SHOWN).astype(int)):
        canvas = cut(people.photo(row), people.boxes[row], _SHOWN_SIDE)
        for name, keypoints in layers.items():
            placed = np.hstack([canvas.from_photo(keypoints[row, :, :2]), keypoints[row, :, 2:]])
            rows[name].append(viz.with_skeletons(canvas.pixels, placed[None], people.skeleton)[middle, middle])
    return viz.image_sheet(rows, "Left is blue, right is orange", inches=2.0)
