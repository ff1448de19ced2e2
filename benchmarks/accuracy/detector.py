"""The pretrained detector on real photos and videos, with no boxes given."""

from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import hpejax
from benchmarks.accuracy.scenes import score_motion
from benchmarks.running import print_scores
from hpejax import metrics, skeletons
from hpejax.datasets.photos import read_people
from hpejax.structures import Boxes

_LIMBS = [
    (f"{side}_{near}", f"{side}_{far}")
    for side in ("left", "right")
    for near, far in (("shoulder", "elbow"), ("elbow", "wrist"), ("hip", "knee"), ("knee", "ankle"))
]
_FOUND = 0.1  # The median error of the joints, as a share of the person's size.


def lsp_pcp(data: Path, rows: slice) -> tuple[float, int]:
    """The strict PCP of each photo's first person, and the photos with nobody, which count as wrong."""
    people = read_people(data / "images/lsp_dataset")[0].select(rows)
    result = hpejax.load("detector").find(list(people.photos))
    points = np.full(people.keypoints.shape, np.inf)
    for photo, person, keypoints in result.detections:
        if not person:
            points[photo] = skeletons.map_joints(keypoints[:, :2], result.skeleton, people.skeleton)
    limbs = tuple(tuple(map(people.skeleton.joints.index, ends)) for ends in _LIMBS)
    return float(metrics.pcp(points, people.keypoints, limbs).mean()), int(np.isinf(points).all(axis=(1, 2)).sum())


def lsp(data: Path, _: Path) -> None:
    print("Strict PCP of {:.3f}, with nobody found in {} photos".format(*lsp_pcp(data, slice(1000, None))))


def coco(data: Path, _: Path) -> None:
    (people,) = read_people(data / "images/coco_sample/test_coco.json")
    photos = list(dict.fromkeys(people.photos))
    result = hpejax.load("detector").find(photos)
    count = 0
    for number, photo in enumerate(photos):
        labels = people.keypoints[[own == photo for own in people.photos]]
        found = np.array([detection.keypoints[:, :2] for detection in result.by_frame[number]])
        points = skeletons.map_joints(found, result.skeleton, people.skeleton)
        errors = np.nanmedian(np.linalg.norm(labels[:, None] - points, axis=-1), axis=-1)
        errors /= Boxes.around(labels).size.max(axis=-1, keepdims=True)
        count += np.sum(errors[linear_sum_assignment(errors)] < _FOUND)
    print(f"{count} of the {len(people)} people with keypoints are found, among {len(result.detections)} detections")


def distance_to_mediapipe(data: Path, name: str) -> float:
    """The median in pixels."""
    poses = hpejax.load("detector").find(data / f"opencap/{name}.mp4").poses()
    theirs = np.load(data / f"opencap/{name}_mediapipe.npy")[poses.frame]
    return float(np.median(np.linalg.norm((poses.keypoints[:, 0] - theirs)[..., :2], axis=-1)))


def mediapipe(data: Path, _: Path) -> None:
    print_scores({f"{name}_pixels": distance_to_mediapipe(data, name) for name in ("squat", "walk")})


def videos(data: Path, _: Path) -> None:
    motion = hpejax.mocap.capture(data / "pose2sim/balancing_videos")
    print_scores(score_motion(motion, dict(np.load(data / "pose2sim/balancing_truth.npz"))))


PARTS = {lsp: "images/lsp_dataset", coco: "images/coco_sample", mediapipe: "opencap", videos: "pose2sim"}
