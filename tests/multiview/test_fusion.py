import dataclasses

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpejax import geometry, metrics, multiview, skeletons


def pa_mpjpe(predicted, truth):
    return float(metrics.joint_errors(predicted, truth, align="similarity").mean())


def test_instants_recover_an_exact_scene_from_a_rough_start(people, random):
    pose = np.asarray(multiview.mean_pose(people.joints_3d[::36, :1], np.ones((16, 1), bool)))
    rotations = Rotation.random(64, random_state=0)
    image = 900 + 200 * geometry.project_weak_perspective(
        pose[:, None] @ rotations.as_matrix().reshape(16, 4, 3, 3).mT, inverse_distance=0.1
    )
    keypoints = np.concatenate([image, np.ones((16, 4, 17, 1))], axis=-1)
    keypoints[:, 0, 5, :2] += 150  # One wild detection.
    start = pose + 0.1 * random.normal(size=pose.shape)
    rough = (Rotation.from_rotvec(0.1 * random.normal(size=(64, 3))) * rotations).as_matrix().reshape(16, 4, 3, 3)
    assert pa_mpjpe(multiview.fuse_instants(keypoints, start, rough, 0.1).pose, pose) < 0.1 * pa_mpjpe(start, pose)


@pytest.mark.parametrize(("views", "limit"), [(4, 12), (2, 22)])
def test_static_cameras_give_the_world(lifter, studio, views, limit):
    poses, world = studio(("jump",), seed=1, views=views)
    motion = lifter.lift(poses, height=float(skeletons.stature(world[0], poses.skeleton)))
    assert pa_mpjpe(motion.joints_3d, poses.joints_3d) < limit
    fit = geometry.fit_similarity(motion.world.reshape(-1, 3), 1000 * world.reshape(-1, 3))
    assert np.degrees(np.arccos(fit.rotation[1, 1])) < 5
    assert fit.scale == pytest.approx(1, abs=0.02)
    lowest, truth = motion.world[..., 1].min(axis=1), 1000 * world[..., 1].min(axis=1)
    assert truth.max() > 200
    assert np.abs(lowest - truth).mean() < 30
    np.testing.assert_allclose(motion.canonical @ motion.rotations.mT, motion.joints_3d, atol=0.1)


def test_moving_cameras_are_fused_without_a_world(lifter, studio):
    poses = studio(("jump",), seed=1)[0]
    moving = dataclasses.replace(poses, rig=np.full(len(poses), -1))
    fused, alone = lifter.lift(moving), lifter.lift(moving, fuse=False)
    assert fused.world is None
    assert pa_mpjpe(fused.joints_3d, poses.joints_3d) < 0.5 * pa_mpjpe(alone.joints_3d, poses.joints_3d)


def test_gaps_stay_gaps_and_swapped_legs_are_mended(lifter, studio):
    poses = studio(("kick",), seed=1)[0]
    poses.keypoints[20:25] = 0
    poses.keypoints[30:35, 1:] = 0
    poses.keypoints[40:50, 0] = poses.keypoints[40:50, 0][:, poses.skeleton.side_swaps()[0]]
    motion = lifter.lift(poses)
    np.testing.assert_array_equal(np.isnan(motion.joints_3d).any(axis=(2, 3)), ~poses.keypoints.any(axis=(2, 3)))
    assert np.flatnonzero(np.isnan(motion.world).any(axis=(1, 2))).tolist() == list(range(20, 25))
    assert pa_mpjpe(motion.joints_3d[30:35, 0], poses.joints_3d[30:35, 0]) < 40
    assert pa_mpjpe(motion.joints_3d[40:50], poses.joints_3d[40:50]) < 15


def test_the_benchmark(lifter, data):
    scores = lifter.evaluate(str(data / "cmu_multiview/val.npz")).scores
    assert scores["fused_pa_mpjpe"] < 10
    assert scores["pa_mpjpe"] < 42
