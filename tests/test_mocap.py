"""Motion capture from files to files, against known cameras and a real take."""

import dataclasses
import tarfile
import tomllib

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.accuracy.scenes import score_motion
from hpejax import geometry, metrics, skeletons, synthetic
from hpejax.errors import UserError
from hpejax.mocap import capture
from hpejax.structures import Poses

SKELETON = synthetic.SKELETON


@pytest.fixture(scope="module")
def world(studio):
    return studio(("reach", "jump"), seed=1)[1].astype(float)


@pytest.fixture(scope="module")
def take(tmp_path_factory, ring, shoot, world):
    """Four files. The first camera starts 10 frames late, and the third 25."""
    folder = tmp_path_factory.mktemp("take")
    keypoints = shoot(ring(), world)
    for view, start in enumerate((10, 0, 25, 0)):
        np.savez(folder / f"cam{view + 1}.npz", keypoints=keypoints[start:, view], joint_names=SKELETON.joints, fps=30)
    return folder


@pytest.fixture(scope="module")
def motion(take, world):
    return capture(take, height=float(skeletons.stature(world[0], SKELETON)), image_size=(1920, 1080))


def test_cameras_clocks_and_joints_are_the_true_ones(motion, ring, world):
    np.testing.assert_allclose(motion.time, np.arange(-10, 110) / 30)
    np.testing.assert_allclose(motion.cameras.time_offset, np.array([0, -10, 15, -10]) / 30, atol=0.004)
    assert motion.warnings == ()
    joints = motion.joints[:, 0]
    fit = geometry.fit_similarity(joints.reshape(-1, 3), world.reshape(-1, 3))
    assert fit.scale == pytest.approx(1, abs=0.02)
    assert np.linalg.norm(fit.apply(joints) - world, axis=-1).mean() < 0.01
    found = motion.cameras.in_world(*map(np.asarray, fit))
    assert np.degrees(Rotation.from_matrix(found.rotation @ ring().rotation.mT).magnitude()).max() < 3
    np.testing.assert_allclose(found.focal, ring().focal, rtol=0.08)
    np.testing.assert_allclose(found.position, ring().position, atol=0.4)


def test_the_saved_cameras_reproject_the_saved_joints(motion, take, tmp_path):
    motion.save(tmp_path / "take.1")
    saved = np.load(tmp_path / "take.1/motion.npz")
    tables = tomllib.loads((tmp_path / "take.1/cameras.toml").read_text())
    assert [table.get("name") for table in tables.values()] == ["cam1", "cam2", "cam3", "cam4", None]
    assert saved["camera_used"].all()
    camera = tables["cam_01"]
    assert camera["size"] == [1920, 1080]
    np.testing.assert_allclose(camera["matrix"], saved["camera_matrix"][0])
    seen = Rotation.from_rotvec(camera["rotation"]).apply(saved["joints"][60, 0]) + camera["translation"]
    pixels = (seen / seen[:, 2:]) @ np.transpose(camera["matrix"])
    np.testing.assert_allclose(pixels[:, :2], np.load(take / "cam1.npz")["keypoints"][50, :, :2], atol=5)
    markers = np.loadtxt(tmp_path / "take.1/person_1.trc", skiprows=6)[:, 2:].reshape(120, -1, 3)
    np.testing.assert_allclose(markers, 1000 * saved["joints"][:, 0], atol=0.01)


def test_lift_gives_the_same_motion(motion, lifter, take, world):
    lifted = lifter.lift(take, height=float(skeletons.stature(world[0], SKELETON)), image_size=(1920, 1080))
    assert lifted.frame.tolist() == list(range(110))
    errors = metrics.joint_errors(
        lifted.world.reshape(-1, 3), 1000 * motion.joints[10:, 0].reshape(-1, 3), align="similarity"
    )
    assert errors.mean() < 3


def test_two_people_keep_their_distance_and_their_heights(ring, shoot, world, studio, tmp_path):
    child = 0.75 * studio(("kick", "squat"), seed=2)[1]
    people = np.stack([child + np.array([-1, 0, 0.3]), world + np.array([1, 0, 0])])
    labels = {"frame": np.tile(np.arange(120), 2), "person": np.repeat([0, 1], 120)}
    Poses(shoot(ring(), np.concatenate(people)), SKELETON, fps=30, **labels).save(tmp_path / "two.npz")
    heights = np.median(skeletons.stature(people, SKELETON), axis=1)
    motion = capture(tmp_path / "two.npz", height=heights[1])
    adult, child = motion.joints.swapaxes(0, 1)
    np.testing.assert_allclose(
        np.median(skeletons.stature(np.stack([child, adult]), SKELETON), axis=1), heights, rtol=0.02
    )
    apart = np.linalg.norm(people[0, :, 0] - people[1, :, 0], axis=-1)
    np.testing.assert_allclose(np.linalg.norm(adult[:, 0] - child[:, 0], axis=-1), apart, rtol=0.02)
    np.testing.assert_allclose(child[..., 1].min(axis=1).mean(), people[0, ..., 1].min(axis=1).mean(), atol=0.05)

    motion.save(tmp_path / "out")
    motion.save(tmp_path / "pair.trc")
    assert sorted(path.name for path in tmp_path.glob("*.trc")) == ["pair_person_1.trc", "pair_person_2.trc"]
    with pytest.raises(UserError, match=r"person_2\.trc is from a result with more people"):
        dataclasses.replace(motion, joints=motion.joints[:, :1]).save(tmp_path / "out")


def test_what_cannot_be_one_motion_is_refused(motion, take, people, tmp_path):
    with pytest.raises(UserError, match="several clips"):
        capture(people)
    with pytest.raises(UserError, match="into the input"):
        motion.save(take / "results")
    with pytest.raises(UserError, match="give a folder, or one of"):
        motion.save(tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_the_command_on_real_cameras(commands, data, tmp_path):
    with tarfile.open(data / "pose2sim/balancing_openpose_raw.tar.gz") as archive:
        archive.extractall(tmp_path / "take", filter="data")
    commands.succeed("mocap", f"--input={tmp_path}/take", "--skeleton=body25b", "--fps=60", f"--output={tmp_path}/out")
    names = [
        f"{side}_{part}"
        for side in ("left", "right")
        for part in ["shoulder", "elbow", "wrist", "hip", "knee", "ankle"]
    ]
    found, truth = (
        file["joints"][:, 0, [file["joint_names"].tolist().index(name) for name in names]].reshape(-1, 3)
        for file in (np.load(tmp_path / "out/motion.npz"), np.load(data / "pose2sim/balancing_truth.npz"))
    )
    assert np.nanmean(metrics.joint_errors(found, truth, align="similarity")) < 0.036


def test_four_real_people_without_a_calibration(data, tmp_path):
    with tarfile.open(data / "shelf/openpose.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    motion = capture(tmp_path, skeleton="body25", fps=25, image_size=(1032, 776))
    scores = score_motion(motion, np.load(data / "shelf/truth.npz"))
    assert scores["world_mpjpe"] < 41
    assert scores["identity"] > 0.95
    assert scores["camera_degrees"] < 3
    assert scores["within_uncertainty"] > 0.8
    assert not motion.cameras.time_offset.any()


def test_a_real_camera_that_exchanges_sides(data):
    motion = capture(data / "pose2sim/balancing_mediapipe", fps=60, image_size=(1088, 1920))
    assert motion.camera_used.all()
    assert score_motion(motion, np.load(data / "pose2sim/balancing_truth.npz"))["world_mpjpe"] < 42


def test_a_real_fly(data):
    folder = data / "keypoint_files/dlc_csv_fly"
    motion = capture(folder, calibration=folder / "calibration.toml")
    assert np.isfinite(motion.joints).all()
    assert motion.joints.shape == (500, 1, 12, 3)
    assert motion.reprojection_error.max() < 2
