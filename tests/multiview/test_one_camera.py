"""One camera's keypoints to a motion in the world, against known people and real markers."""

import dataclasses

import numpy as np
import pytest

from benchmarks.accuracy.scenes import score_motion
from hpejax import geometry, skeletons, synthetic
from hpejax.errors import UserError
from hpejax.mocap import capture
from hpejax.structures import Poses

SKELETON = synthetic.SKELETON
ANKLES = [SKELETON.joints.index(f"{side}_ankle") for side in ("left", "right")]
KNOWN = {"image_size": (1920, 1080), "focal": 1300}


@pytest.fixture(scope="module")
def walk():
    motion = synthetic.make_motion("walk", np.random.default_rng(2), frames=75, fps=30)
    world = np.asarray(synthetic.figure_joints(*motion), float)
    return world - world[:, 0].mean(axis=0) * (1, 0, 1)


@pytest.fixture
def film(ring, shoot):
    return lambda world, **labels: Poses(shoot(ring().select([1]), world, noise=2.0), SKELETON, fps=30, **labels)


def height_of(world):
    return float(np.median(skeletons.stature(world, SKELETON)))


def test_a_walk_has_its_path_its_floor_and_steady_bones(film, walk):
    poses = film(walk)
    motion = capture(poses, height=height_of(walk), **KNOWN)
    joints = motion.joints[:, 0]
    fit = geometry.fit_similarity(joints.reshape(-1, 3), walk.reshape(-1, 3))
    assert motion.has_floor
    assert fit.scale == pytest.approx(1, abs=0.07)
    assert fit.rotation[1, 1] > np.cos(np.radians(4))
    assert np.linalg.norm(fit.apply(joints) - walk, axis=-1).mean() < 0.07
    np.testing.assert_allclose(joints[:, ANKLES, 1].min(axis=1), walk[:, ANKLES, 1].min(axis=1), atol=0.05)
    assert max(np.linalg.norm(joints[:, a] - joints[:, b], axis=-1).std() for a, b in SKELETON.bones()) < 0.005
    assert np.median(np.abs(motion.cameras.project(joints) - poses.keypoints[..., :2])) < 4
    assert [text[:24] for text in motion.warnings] == ["One camera sees no depth"]


def test_exchanged_legs_are_repaired(film, walk):
    poses = film(walk)
    clean = capture(poses, **KNOWN).joints
    apart = np.linalg.norm(np.subtract(*poses.keypoints[:, 0, ANKLES, :2].swapaxes(0, 1)), axis=-1)
    rows = slice(middle := 10 + apart[10:-10].argmax(), middle + 2)
    poses.keypoints[rows] = poses.keypoints[rows][:, :, SKELETON.side_swaps()[0]]
    assert np.abs(capture(poses, **KNOWN).joints - clean).max() < 0.03


def test_a_child_is_small_and_not_far(film, walk, studio, tmp_path):
    child = 0.7 * studio(("reach", "squat"))[1][:75] + np.array([0, 0, 1.5])
    keypoints = np.concatenate([film(child).keypoints, film(walk).keypoints], axis=1)
    np.save(tmp_path / "two.npy", keypoints)
    motion = capture(tmp_path / "two.npy", skeleton="h36m17", fps=30, height=height_of(walk), **KNOWN)
    assert motion.people == 2
    assert height_of(motion.joints[:, 1]) == pytest.approx(height_of(child), rel=0.1)


def test_a_camera_that_follows_the_person_is_doubted(film, walk):
    motion = capture(film(walk - walk[:, :1] * (1, 0, 1)), **KNOWN)
    assert "The feet seldom come to rest" in motion.warnings[-1]


def test_the_focal_length_is_obeyed_or_said_to_be_assumed(film, walk):
    poses = film(walk[:20])
    assert capture(poses, focal=900).cameras.focal.tolist() == [[900, 900]]
    assert "a focal length of 1632 px" in capture(poses, image_size=(1920, 1080)).summary()
    with pytest.raises(UserError, match="`focal=` is for one camera"):
        capture(dataclasses.replace(poses, keypoints=poses.keypoints.repeat(2, axis=1)), focal=900)


@pytest.mark.parametrize("frames", [1, 2, 3])
def test_a_few_frames_are_enough(film, walk, frames):
    assert np.isfinite(capture(film(walk[:frames])).joints).all()


def test_a_real_phone_against_markers(data):
    motion = capture(data / "opencap/walk_mediapipe.npy", fps=60, image_size=(720, 1280))
    assert score_motion(motion, dict(np.load(data / "opencap/walk_truth.npz")))["world_mpjpe"] < 60
