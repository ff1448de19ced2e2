"""CanonPose's protocols on Human3.6M, MPI-INF-3DHP and SkiPose."""

import math
import shutil
import types

import jax
import numpy as np
import pytest

from hpejax import methods, skeletons
from hpejax.errors import UserError
from hpejax.tasks.canonpose import labelled, scoring


@pytest.mark.parametrize(
    ("name", "split", "frames", "views", "subjects"),
    [
        ("h36m", "test", [0, 64], range(4), [9, 11]),
        ("3dhp", "train", range(6), [0, 2, 0, 3, 0], range(1, 9)),
        ("3dhp", "test", [3, 25, 47], [0], range(1, 7)),
        ("skipose", "test", range(5), range(4), [4]),
    ],
)
def test_labels_meet_their_own_detections(pose_sets, name, split, frames, views, subjects):
    poses = labelled.read(f"{pose_sets.root}/{name}", labelled.Inputs(f"{pose_sets.root}/detections"), split)
    first = poses.select(slice(len(frames)))
    pixels, joints = (x[np.ix_(views, frames)].swapaxes(0, 1) for x in (pose_sets.pixels, pose_sets.joints))
    np.testing.assert_allclose(first.joints_3d, joints, atol=1e-2)
    np.testing.assert_allclose(first.true_keypoints, pixels, atol=1e-3)
    np.testing.assert_allclose(first.keypoints[..., :2], pixels + np.array([2, 0]), atol=1e-3)
    assert np.unique(poses.subject).tolist() == list(subjects)
    assert poses.static.all() == (name == "h36m" or split == "train")


def test_subject_1_only_morphs_and_true_2d_needs_no_morphing(configured, pose_sets):
    task = methods.make_task(configured("canonpose:h36m"))
    assert np.unique(task._train.subject).tolist() == [5, 6, 7, 8]
    assert len(task._pairs) == 4 * pose_sets.FRAMES
    assert task._train.skeleton == skeletons.load("canonpose16")
    assert task._train.joints_3d is None
    keys = {"data.detections": "", "data.true_2d": True}
    task = methods.make_task(configured("canonpose:h36m", **keys))
    assert list(task.schedule) == ["lift"]
    np.testing.assert_array_equal(task._train.keypoints[..., :2], task._train.true_keypoints)


@pytest.mark.parametrize(
    ("name", "removed", "message"),
    [
        ("h36m", "h36m/S11", "S11.* is missing. Human3.6M has S1/MyPoseFeatures"),
        ("h36m", "h36m/S9/MyPoseFeatures/D2_Positions/Walking 1.55011271.cdf", "55011271.cdf is missing. Human"),
        ("3dhp", "3dhp/mpi_inf_3dhp_test_set/TS4", "TS4/annot_data.mat is missing. MPI-INF-3DHP has"),
        ("3dhp", "detections/TS2.npz", "TS2.json is missing"),
        ("skipose", "skipose/test", "is missing. SkiPose has train/labels.h5"),
    ],
)
def test_what_is_missing_is_named(pose_sets, tmp_path, name, removed, message):
    for folder in (name, "detections"):
        shutil.copytree(pose_sets.root / folder, tmp_path / folder)
    (tmp_path / removed).rename(tmp_path / "elsewhere")
    with pytest.raises(UserError, match=message):
        labelled.read(f"{tmp_path}/{name}", labelled.Inputs(f"{tmp_path}/detections"), "test")


@pytest.mark.parametrize(
    ("labelled_frames", "listed", "expected"),
    [
        ([0, 1, 2], [0, 9], [0, 1, 2]),  # A video that outlasts its labels.
        ([0, 1, 2], [1, 3], [1, 2, 3]),  # Images that count from 1.
        ([0, 1, 2], [1, 2], [0, 1, 2]),  # Nobody was found in the first frame.
        ([5, 9], [6, 10], [6, 10]),  # Only the labelled ones among such images.
        ([5, 9], [0, 1], [0, 1]),  # An array of those.
    ],
)
def test_frames_are_numbered_as_the_detector_did(labelled_frames, listed, expected):
    assert labelled._numbering(np.array(labelled_frames), np.array(listed)).tolist() == expected


def test_detections_in_a_resized_video_are_refused(pose_sets, tmp_path):
    arrays = dict(np.load(pose_sets.root / "detections/TS1.npz"))
    np.savez(tmp_path / "TS1.npz", **arrays | {"keypoints": arrays["keypoints"] * (2, 2, 1)})
    with pytest.raises(UserError, match="at its own size"):
        labelled.read(f"{pose_sets.root}/3dhp", labelled.Inputs(str(tmp_path)), "test", ["TS1"])


def test_evaluate_takes_the_protocol_and_keeps_true_2d_from_the_morpher(configured, pose_sets):
    model = methods.make_task(configured("canonpose:h36m")).initialize(jax.random.key(0))
    broken = model.with_network("morpher", jax.tree.map(lambda x: np.nan * np.asarray(x), model.variables["morpher"]))
    options = {"true_2d": True, "subjects": ["S9"], "stride": 30, "fuse": False}
    scores = methods.make_predictor(broken).evaluate(f"{pose_sets.root}/h36m", **options).scores
    assert scores["views_scored"] == 3 * 4
    assert math.isfinite(scores["n_mpjpe"])


def test_hip_spread_tells_views_from_instants():
    canonical = np.zeros((2, 2, 2, 3))
    canonical[:, :, 0, 0] = [3, -3]
    canonical[1, :, :, 1] = 8
    hips = skeletons.Skeleton.from_names(["left_hip", "right_hip"])
    lifted = types.SimpleNamespace(joints_3d=canonical, canonical=canonical, skeleton=hips)
    scores = scoring._hip_spread(lifted, np.ones((2, 2), bool))
    assert scores["left_hip_std"] == 5
    assert scores["right_hip_std"] == 4
    assert scores["hip_spread"] == pytest.approx(math.sqrt(9 / 2))
