import jax
import numpy as np
import pytest

from hpejax import losses


def test_joint_distance_skips_unlabelled_joints():
    target = np.array([[3.0, 4], [np.nan, np.nan], [0, 0]])
    value, gradient = jax.value_and_grad(losses.joint_distance)(np.zeros((3, 2)), target, weights=np.array([1, 0, 1]))
    assert value == 2.5
    np.testing.assert_allclose(gradient, [[-0.3, -0.4], [0, 0], [0, 0]], atol=1e-6)


def test_bone_length_error_compares_proportions():
    pose, limbs = np.array([[0.0, 0, 0], [1, 0, 0], [1, 3, 0]]), ((0, 1), (1, 2))
    assert losses.bone_length_error(pose, np.array([10, 30]), limbs) == pytest.approx(0, abs=1e-9)
    assert losses.bone_length_error(pose, np.array([1, 1]), limbs) == pytest.approx(0.25)
