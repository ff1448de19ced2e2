"""`mocap` on Shelf: real detections of several people in five cameras; and on one phone's videos."""

import itertools
import json
import shutil
import tarfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

import hpejax
from benchmarks.accuracy.pose2sim import LIMBS, limb_error
from benchmarks.running import print_scores, train
from hpejax import geometry, metrics, skeletons
from hpejax.skeletons import Skeleton
from hpejax.structures import Motion, Poses

_MATCH_DISTANCE = 0.5  # Metres.
_OPTIONS = {"skeleton": "body25", "fps": 25, "image_size": (1032, 776)}


def score_motion(motion: Motion, truth: Mapping[str, np.ndarray], first_frame: int = 0) -> dict[str, float]:
    """Of the 12 limb joints, after one similarity transform for the whole scene. Errors are in mm.

    Args:
        truth: `joints` (T, P, J, 3) in metres at the motion's rate, `joint_names` and `camera_rotation`.
        first_frame: the truth's frame at the motion's time 0.
    """
    rows = np.round(motion.time * motion.fps).astype(int) + first_frame
    is_labelled = (rows >= 0) & (rows < len(truth["joints"]))
    true = skeletons.map_joints(truth["joints"], Skeleton.from_names(truth["joint_names"].tolist()), LIMBS)[
        rows[is_labelled]
    ]
    found = skeletons.map_joints(motion.joints, motion.skeleton, LIMBS)[is_labelled]
    radius = skeletons.map_joints(motion.uncertainty[..., None], motion.skeleton, LIMBS)[is_labelled, ..., 0]

    def aligned(tracks: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, float]:
        source, target = found[:, tracks].reshape(-1, 3), true[:, people].reshape(-1, 3)
        known = np.isfinite(source + target).all(axis=1)
        scale, rotation, shift = map(np.asarray, geometry.fit_similarity(source[known], target[known]))
        return scale * found @ rotation.T + shift, float(scale)

    def near(joints: np.ndarray) -> np.ndarray:
        return np.linalg.norm(joints[:, :, None] - true[:, None], axis=-1).mean(axis=-1) < _MATCH_DISTANCE

    main = np.isfinite(true).sum(axis=(0, 2, 3)).argmax(keepdims=True)
    counts = max(
        (near(aligned(np.array([track]), main)[0]).sum(axis=0) for track in range(min(motion.people, 3))),
        key=lambda counts: counts[linear_sum_assignment(-counts)].sum(),
    )
    tracks, people = linear_sum_assignment(-counts)
    joints, scale = aligned(tracks[counts[tracks, people] > 0], people[counts[tracks, people] > 0])
    is_matched = near(joints)[:, tracks, people]
    joints, labels = joints[:, tracks][is_matched], true[:, people][is_matched]
    errors = np.linalg.norm(joints - labels, axis=-1)
    scores = {
        "world_mpjpe": 1000 * errors.mean(),
        "pa_mpjpe": 1000 * float(metrics.joint_errors(joints, labels, align="similarity").mean()),
        "identity": is_matched.sum() / np.isfinite(true).all(axis=(2, 3)).sum(),
        "within_uncertainty": np.mean(errors < scale * radius[:, tracks][is_matched]),
    }
    if len(motion.cameras) == 1:
        return scores
    first, second = np.triu_indices(len(motion.cameras), 1)
    ours, theirs = (Rotation.from_matrix(matrices) for matrices in (motion.cameras.rotation, truth["camera_rotation"]))
    relative = ours[first] * ours[second].inv() * theirs[second] * theirs[first].inv()
    return scores | {"camera_degrees": np.degrees(relative.magnitude().mean())}


def _frames(data: Path, folder: Path, cameras: Mapping[int, slice]) -> Path:
    """A take of these cameras' frames, numbered from 0."""
    with tarfile.open(data / "shelf/openpose.tar.gz") as archive:
        archive.extractall(folder / "all", filter="data")
    shutil.rmtree(folder / "take", ignore_errors=True)
    for camera, frames in cameras.items():
        (target := folder / f"take/{camera}").mkdir(parents=True)
        for number, file in enumerate(sorted((folder / f"all/{camera}").iterdir())[frames]):
            shutil.copy(file, target / f"{number}.json")
    return folder / "take"


def shelf(data: Path, scratch: Path) -> None:
    truth = dict(np.load(data / "shelf/truth.npz"))
    take = _frames(data, scratch, dict.fromkeys(range(5), slice(None)))
    for name, calibration in (("No calibration", None), ("Calibration given", data / "shelf/calibration.toml")):
        print(name)
        print_scores(score_motion(hpejax.mocap.capture(take, calibration=calibration, **_OPTIONS), truth))

    scores = []
    random = np.random.default_rng(0)
    for cameras in map(list, itertools.combinations(range(5), 3)):
        starts = random.integers(0, 51, 3)
        take = _frames(
            data, scratch, {camera: slice(start, None) for camera, start in zip(cameras, starts, strict=True)}
        )
        motion = hpejax.mocap.capture(take, **_OPTIONS)
        # Poses that only one camera recorded are left out.
        joints = np.where(
            np.arange(len(truth["joints"]))[:, None, None, None] < np.median(starts), np.nan, truth["joints"]
        )
        own = truth | {"joints": joints, "camera_rotation": truth["camera_rotation"][cameras]}
        offsets = np.abs(motion.cameras.time_offset - (starts - starts[0]) / motion.fps)
        scores.append(score_motion(motion, own, starts[0]) | {"offset_ms": 1000 * offsets.max()})
    for name, summary in (("mean", np.mean), ("least", np.min), ("most", np.max)):
        print(f"Any three cameras, started up to 2 s apart: the {name}")
        print_scores({key: summary([own[key] for own in scores]) for key in scores[0]})


def finetuning(data: Path, scratch: Path) -> None:
    """Without labels on frames 0 to 189; scored on single views of frames 210 to 300."""
    take = _frames(data, scratch, dict.fromkeys(range(5), slice(190)))
    keys = {"data.train": str(take), "data.skeleton": "body25", "data.fps": (25,), "data.image_size": "1032x776"}
    train(scratch / "run", "canonpose:finetune", **keys)
    truth = np.load(data / "shelf/truth.npz")
    true = skeletons.map_joints(truth["joints"], Skeleton.from_names(truth["joint_names"].tolist()), LIMBS)
    keypoints, labels = [], []
    for frame, camera, person in np.argwhere(truth["detection"] >= 0):
        if frame >= 210 and np.isfinite(true[frame, person]).all():
            people = json.loads(sorted((scratch / f"all/{camera}").iterdir())[frame].read_text())["people"]
            keypoints.append(people[truth["detection"][frame, camera, person]]["pose_keypoints_2d"])
            labels.append(true[frame, person])
    poses = Poses(np.array(keypoints, np.float32).reshape(-1, 1, 25, 3), skeletons.load("body25"))
    for name, model in (("shipped", "lifter"), ("fine-tuned", scratch / "run")):
        lifted = hpejax.load(model).lift(poses)
        is_lifted = np.isfinite(lifted.joints_3d).all(axis=(1, 2, 3))
        error = limb_error(1000 * np.array(labels)[is_lifted], lifted.joints_3d[is_lifted, 0], lifted.skeleton)
        print(f"PA-MPJPE of one view, {name}: {error:.1f} on {is_lifted.sum()} views")


def one_camera(data: Path, _: Path) -> None:
    for name in ("squat", "walk"):
        print(name)
        motion = hpejax.mocap.capture(data / f"opencap/{name}.mp4")
        print_scores(score_motion(motion, dict(np.load(data / f"opencap/{name}_truth.npz"))))


PARTS = {shelf: "shelf", one_camera: "opencap", finetuning: "shelf"}
