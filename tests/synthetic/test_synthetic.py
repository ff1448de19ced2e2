import jax
import numpy as np
import pytest

from hpejax import datasets, synthetic
from hpejax.tasks.canonpose.frame import anatomical_evidence

JOINT = {name: index for index, name in enumerate(synthetic.SKELETON.joints)}


def performed(action, seed):
    motion = synthetic.make_motion(action, np.random.default_rng(seed), frames=90, fps=30)
    return synthetic.figure_joints(*motion)


@pytest.mark.parametrize("action", synthetic.ACTIONS)
def test_motion_is_smooth_grounded_and_bends_the_right_way(action):
    for joints in (performed(action, seed) for seed in range(4)):
        assert np.linalg.norm(np.diff(joints, axis=0), axis=-1).max() < 0.5
        assert 0.06 < joints[..., 1].min() < 0.13
        assert all(anatomical_evidence(pose[None], synthetic.SKELETON) > -1e-3 for pose in joints)
        thigh, shin = np.diff(joints[:, [JOINT["left_hip"], JOINT["left_knee"], JOINT["left_ankle"]]], axis=1).swapaxes(
            0, 1
        )
        np.testing.assert_allclose(np.linalg.norm(thigh, axis=-1), 0.405, atol=1e-3)
        assert np.degrees(np.arccos(np.sum(thigh * shin, axis=-1) / (0.4051 * 0.419))).max() < 150


def test_walkers_go_forwards_runners_faster_and_jumpers_up():
    def speed(joints):
        forward = np.cross(joints[:-1, JOINT["left_hip"]] - joints[:-1, JOINT["right_hip"]], [0, 1, 0]) / 0.21
        return 30 * np.sum(np.diff(joints[:, 0], axis=0) * forward, axis=-1).mean()

    assert 0.5 < speed(performed("walk", 0)) < 2 < speed(performed("run", 0)) < 6
    assert performed("jump", 0)[..., 1].min(axis=1).max() > 0.2


def test_the_detector_errs_as_asked():
    joints = np.broadcast_to(performed("reach", 0)[0] * (1, -1, 0) + (0, 1, 5), (3000, 17, 3))
    exact, noisy = (
        np.asarray(synthetic.detect(jax.random.key(0), jax.numpy.array(joints), synthetic.SKELETON, noise))
        for noise in (synthetic.DetectorNoise(0, 0, 0), synthetic.DetectorNoise(0.02, 0.1, 0))
    )
    found = noisy[..., 2] > 0
    errors = np.linalg.norm(noisy - exact, axis=-1)[found] * 5 / synthetic.detector.FOCAL_PIXELS
    assert found.mean() == pytest.approx(0.9, abs=0.01)
    assert np.median(errors) == pytest.approx(0.023, rel=0.1)
    assert np.corrcoef(errors, noisy[found][:, 2])[0, 1] < -0.3


def test_a_rig_keeps_its_cameras_and_a_seed_its_data(people):
    rows = people.rig == people.rig[0]
    first, second = (people.joints_3d[rows, view].reshape(-1, 3) for view in (0, 1))
    fitted = np.linalg.lstsq(np.column_stack([first, np.ones(len(first))]), second)[0]
    np.testing.assert_allclose(first @ fitted[:3] + fitted[3], second, atol=0.5)
    # Made here and not by the fixture, which is compiled with other optimisations and so rounds differently.
    once, again, other = (datasets.synthetic_views(24, seed=seed).keypoints for seed in (5, 5, 6))
    np.testing.assert_array_equal(once, again)
    assert not np.allclose(once, other, atol=1)
