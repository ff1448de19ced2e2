"""The shipped lifter, from detections to the files that users open."""

import csv
import dataclasses
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import hpejax
from hpejax import formats, metrics, skeletons
from hpejax.errors import UserError


@pytest.fixture(scope="module")
def motion(lifter, studio):
    poses = studio(("jump",), seed=1)[0]
    poses.keypoints[10] = 0
    return lifter.lift(poses)


def test_the_lifter_is_small():
    assert sum(file.stat().st_size for file in (Path(hpejax.__file__).parent / "shipped/lifter").iterdir()) < 5e6


@pytest.mark.parametrize("trouble", ["none", "upside down", "coco joints"])
def test_one_view_is_far_better_than_no_depth(lifter, people, trouble):
    if trouble == "upside down":
        half_turn = np.float32([-1, -1, 1])
        people = dataclasses.replace(
            people, keypoints=people.keypoints * half_turn, joints_3d=people.joints_3d * half_turn
        )
    if trouble == "coco joints":
        people = people.with_skeleton(skeletons.load("coco17"))
    scores = lifter.score(people, fuse=False).scores
    assert scores["pa_mpjpe"] < 0.5 * scores["baseline_pa_mpjpe"]


def test_the_lifter_is_a_differentiable_function(lifter, people):
    keypoints = people.keypoints[0]
    gradient = jax.grad(lambda x: lifter(x).in_camera[..., 2].sum())(keypoints)
    assert np.isfinite(gradient).all()
    assert np.abs(gradient).max() > 0
    assert lifter.module.apply(lifter.variables, keypoints).pose.shape == (4, 17, 3)


def test_height_sets_the_scale(lifter, people):
    joints = lifter.lift(people, fuse=False, height=1.9).joints_3d
    np.testing.assert_allclose(skeletons.stature(joints, lifter.skeleton), 1900, rtol=1e-4)
    with pytest.raises(UserError, match="metres"):
        lifter.lift(people, height=180)


def test_csv(motion, tmp_path):
    motion.save(tmp_path / "out.CSV")
    table = np.genfromtxt(tmp_path / "out.CSV", delimiter=",", names=True)
    np.testing.assert_allclose(table["time"], np.arange(60) / 30, atol=1e-6)
    np.testing.assert_allclose(
        table["left_knee_y"], motion.world[:, motion.joint_names.index("left_knee"), 1], atol=0.01
    )


def test_trc(motion, tmp_path):
    motion.save(tmp_path / "out.trc")
    lines = [line.split("\t") for line in (tmp_path / "out.trc").read_text().splitlines()]
    assert (
        dict(zip(lines[1], lines[2], strict=True)).items()
        >= {"DataRate": "30", "NumFrames": "60", "NumMarkers": "17", "Units": "mm"}.items()
    )
    assert tuple(lines[3][2::3]) == motion.joint_names
    np.testing.assert_allclose(np.array(lines[6:], float)[:, 2:].reshape(60, 17, 3), motion.world, atol=0.01)


def test_gif(motion, tmp_path):
    motion.save(tmp_path / "out.gif")
    with Image.open(tmp_path / "out.gif") as animation:
        assert animation.n_frames * animation.info["duration"] == pytest.approx(2000, rel=0.11)


def test_users_text_stays_text_in_a_spreadsheet(tmp_path):
    formats.write_csv(tmp_path / "out.csv", -np.ones((1, 1, 3)), ["=cmd()"], {"clip": np.array(["@take, 1"])})
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[:2] for row in rows] == [["clip", "'=cmd()_x"], ["'@take, 1", "-1.00"]]


def test_real_cameras_from_raw_files_to_3d(commands, data, tmp_path):
    with tarfile.open(data / "pose2sim/balancing_openpose_raw.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    inputs = [f"--input={tmp_path}/cam0{camera}_json" for camera in "1234"]
    commands.succeed(
        "predict", "--model=lifter", *inputs, "--skeleton=body25b", "--fps=60", f"--output={tmp_path}/out.npz"
    )
    output, reference = np.load(tmp_path / "out.npz"), np.load(data / "pose2sim/balancing_4cam.npz")
    names = [name for name in reference["joint_names"][5:] if name not in ("neck", "head")]
    found = output["world"][:, [output["joint_names"].tolist().index(name) for name in names]]
    truth = reference["triangulated_mm"][:, [reference["joint_names"].tolist().index(name) for name in names]]
    assert np.nanmean(metrics.joint_errors(found, truth, align="similarity")) < 40
