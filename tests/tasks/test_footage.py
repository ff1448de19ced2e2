"""The shipped lifter, from detections to the files that users open."""

import csv
import dataclasses
import tarfile
from pathlib import Path

import bvhio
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


def test_bvh_read_by_another_parser_puts_the_joints_back(motion, tmp_path):
    motion.save(tmp_path / "out.bvh")
    assert bvhio.readAsBvh(str(tmp_path / "out.bvh")).FrameTime == pytest.approx(1 / 30)
    root = bvhio.readAsHierarchy(str(tmp_path / "out.bvh"))
    joints = {joint.Name: joint for joint, _, _ in root.layout()}
    limbs = [name for name in motion.joint_names if name.startswith(("left", "right"))]
    for frame in (0, 10, 25, 59):
        root.loadPose(frame)
        expected = motion.world[9 if frame == 10 else frame, [motion.joint_names.index(name) for name in limbs]]
        found = np.array([list(joints[name].PositionWorld) for name in limbs])
        assert np.linalg.norm(1000 * found - expected, axis=-1).mean() < 15


def test_angles_agree_with_the_joints(motion, tmp_path):
    motion.save(tmp_path / "out.csv", angles=True)
    motion.save(tmp_path / "out.npz", angles=True)
    table, arrays = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True), np.load(tmp_path / "out.npz")
    hip, knee, ankle = (motion.world[:, motion.joint_names.index(f"left_{part}")] for part in ("hip", "knee", "ankle"))
    bend = np.degrees(
        np.arctan2(np.linalg.norm(np.cross(knee - hip, ankle - knee), axis=-1), np.vecdot(knee - hip, ankle - knee))
    )
    assert np.nanmean(np.abs(table["left_knee_flexion"] - bend)) < 6
    assert np.isnan(table["left_knee_flexion"]).nonzero()[0].tolist() == [10]
    column = arrays["angle_names"].tolist().index("left_knee_flexion")
    np.testing.assert_allclose(arrays["angles"][:, 0, column], table["left_knee_flexion"], atol=0.01)
    with pytest.raises(UserError, match="`angles=` needs"):
        motion.save(tmp_path / "out.trc", angles=True)


def test_gif(motion, tmp_path):
    motion.save(tmp_path / "out.gif")
    with Image.open(tmp_path / "out.gif") as animation:
        assert animation.n_frames * animation.info["duration"] == pytest.approx(2000, rel=0.11)


def test_users_text_stays_text_in_a_spreadsheet(tmp_path):
    formats.write_csv(tmp_path / "out.csv", -np.ones((1, 1)), ["=cmd()_x"], {"clip": np.array(["@take, 1"])})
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


def test_a_line_break_in_a_name_starts_no_formula(tmp_path):
    formats.write_csv(tmp_path / "out.csv", np.ones((2, 1)), ["x"], {"clip": np.array(["\r=3", "a;=3\n+4"])})
    assert (tmp_path / "out.csv").read_bytes().splitlines() == [b"clip,x", b"' =3,1.00", b"a;'=3 +4,1.00"]


def test_arguments_act_on_poses_or_are_refused(lifter, people):
    poses = people.select(slice(8))
    assert lifter.lift(poses, fps=120, fuse=False).fps == 120
    sizes = np.array([(2000, 1500), (1500, 2000)] * 2)
    fractions = dataclasses.replace(poses, keypoints=poses.keypoints / np.c_[sizes, [1] * 4][:, None])
    scaled = lifter.lift(fractions, image_size=sizes.tolist(), fuse=False).source.keypoints
    np.testing.assert_allclose(scaled, poses.keypoints, atol=1e-2)
    refusals = {"`skeleton=body25`": {"skeleton": "body25"}, "`sync=`": {"sync": True}, "`fps=`": {"fps": [30, 60]}}
    for flag, options in refusals.items():
        with pytest.raises(UserError, match=flag):
            lifter.lift(poses, **options)


def test_true_times_reach_every_output(lifter, studio, tmp_path):
    frames = np.cumsum([0, *[1] * 23, *[4] * 9])
    steady = studio(("jump",), seed=1)[0].select(slice(60), slice(1))
    dataclasses.replace(steady.select(frames), fps=32 * 30 / 59, time=frames / 30).save(tmp_path / "slowing.npz")
    motion = lifter.lift(tmp_path / "slowing.npz")
    for suffix in ("npz", "csv", "trc", "bvh"):
        motion.save(tmp_path / f"out.{suffix}")
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["time"], frames / 30)
    np.testing.assert_allclose(
        np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)["time"], frames / 30, atol=1e-6
    )
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.trc", skiprows=6)[:, 1], frames / 30, atol=1e-6)
    root = bvhio.readAsHierarchy(str(tmp_path / "out.bvh"))
    knee = next(joint for joint, _, _ in root.layout() if joint.Name == "left_knee")
    model, fit, scale, _ = motion.fit
    fitted = hpejax.body.forward_joints(model, fit.pose, fit.shape, translation=fit.translation)
    path = 1000 * scale * np.asarray(fitted)[:, model.joint_names.index("left_knee")]
    played = []
    for frame in range(33):
        root.loadPose(frame)
        played.append(1000 * np.array(list(knee.PositionWorld)))
    expected = np.column_stack([np.interp(np.arange(33) / motion.fps, frames / 30, axis) for axis in path.T])
    assert np.median(np.linalg.norm(played - expected, axis=-1)) < 5
    assert np.median(np.linalg.norm(played - path, axis=-1)) > 50
