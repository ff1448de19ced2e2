import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpejax import body, geometry, metrics, skeletons, synthetic
from hpejax.body.markers import Markers
from hpejax.errors import UserError

COCO = skeletons.load("coco17")


@pytest.fixture(scope="module")
def model():
    return body.load("open_smpl_lowpoly")


@pytest.fixture(scope="module")
def poses():
    random = np.random.default_rng(0)
    return np.concatenate(
        [synthetic.make_motion(action, random, frames=4, fps=2).poses for action in synthetic.ACTIONS]
    )


def coco_joints(model, pose, shape, translation):
    return np.array(
        jax.vmap(Markers.of(model, COCO).positions)(body.forward(model, pose, shape, translation=translation))
    )


def test_3d_joints_are_fitted_in_any_orientation_past_gaps_and_outliers(model, poses, random):
    poses = poses.copy()
    poses[:, 0] = Rotation.random(len(poses), random_state=0).as_rotvec()
    truth = coco_joints(model, poses, random.normal(size=(len(poses), 10)), random.normal(size=(len(poses), 3)))
    targets = truth.copy()
    targets[:, 1], targets[:6, 2] = np.nan, targets[:6, 2] + 0.5
    fit = body.fit_3d(model, targets, COCO)
    errors = np.linalg.norm(coco_joints(model, *fit[:3]) - truth, axis=-1).mean(axis=-1)
    assert errors[6:].max() < 0.006
    assert errors[:6].max() < 0.025
    found, expected = body.joint_angles(model, fit.pose), body.joint_angles(model, poses)
    for name in ("left_knee_flexion", "right_elbow_flexion"):
        assert np.abs(found[name] - expected[name]).mean() < 2


def test_2d_keypoints_are_fitted_with_some_depth(model, poses):
    truth = coco_joints(model, poses, np.zeros(10), np.float32([0.5, 0, -4])) * np.float32([1, -1, -1])
    intrinsics = (900.0, np.float32([640, 360]))
    pixels = geometry.project_pinhole(truth, *intrinsics)
    fit = body.fit_2d(model, pixels, COCO, *intrinsics, shape=np.zeros(10))
    found = coco_joints(model, *fit[:3])
    np.testing.assert_allclose(
        np.linalg.norm(geometry.project_pinhole(found, *intrinsics) - pixels, axis=-1).mean(-1), fit.error, atol=0.01
    )
    assert fit.error.max() < 2
    flat, fitted = (
        metrics.joint_errors(joints, truth, align="similarity").mean() for joints in (truth * (1, 1, 0), found)
    )
    assert fitted < 0.6 * flat


def test_the_written_out_jacobian_is_the_derivative(model, poses):
    markers = Markers.of(model, skeletons.Skeleton.from_names(model.joint_names))
    expected = jax.jacfwd(lambda pose: markers.positions(body.forward(model, pose, np.zeros(0))))(poses[5])
    found = markers.jacobian(body.forward(model, poses[5], np.zeros(0)), poses[5])
    np.testing.assert_allclose(found, expected[:, :, markers.free].transpose(2, 3, 0, 1), atol=1e-5)


def test_angles_have_their_anatomical_signs(model):
    pose = np.zeros((24, 3))
    left = {
        "hip": ("XZY", [-30, 20, 10]),
        "knee": ("X", [50]),
        "ankle": ("X", [-15]),
        "shoulder": ("YZ", [-40, -20]),
        "elbow": ("Y", [-80]),
    }
    for part, (axes, degrees) in left.items():
        for side, mirror in (("left", 1), ("right", (1, -1, -1))):
            rotation = Rotation.from_euler(axes, degrees, degrees=True).as_rotvec()
            pose[model.joint_names.index(f"{side}_{part}")] = rotation * mirror
    expected = {"hip_flexion": 30, "hip_abduction": 20, "hip_rotation": 10, "knee_flexion": 50, "elbow_flexion": 80}
    expected |= {"ankle_dorsiflexion": 15, "shoulder_elevation": 70, "shoulder_plane": 40}
    found = body.joint_angles(model, pose)
    for side in ("left", "right"):
        assert {name: found[f"{side}_{name}"] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_a_bird_is_refused(model):
    with pytest.raises(UserError, match="human body"):
        body.fit_motion(model, np.zeros((1, 2, 3)), skeletons.Skeleton.from_names(["beak", "tail"]))
