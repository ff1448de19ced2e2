import jax
import numpy as np
import pytest

from hpejax import losses


@pytest.mark.parametrize(
    ("loss", "value", "derivative"),
    [
        (losses.joint_distance, 2.5, [-0.3, -0.4]),
        (losses.joint_squared_distance, 12.5, [-3, -4]),
        (losses.joint_l1, 3.5, [-0.5, -0.5]),
    ],
)
def test_unlabelled_joints_are_skipped(loss, value, derivative):
    predicted, target = np.zeros((3, 2)), np.array([[3.0, 4], [np.nan, np.nan], [0, 0]])
    found, gradient = jax.value_and_grad(loss)(predicted, target, weights=np.array([1, 0, 1]))
    assert found == value
    np.testing.assert_allclose(gradient, [derivative, [0, 0], [0, 0]], atol=1e-6)
    found, gradient = jax.value_and_grad(loss)(predicted, target, weights=np.zeros(3))
    assert found == 0
    np.testing.assert_array_equal(gradient, 0)


def test_bone_length_error_compares_proportions():
    pose, limbs = np.array([[0.0, 0, 0], [1, 0, 0], [1, 3, 0]]), ((0, 1), (1, 2))
    assert losses.bone_length_error(pose, np.array([10, 30]), limbs) == pytest.approx(0, abs=1e-9)
    assert losses.bone_length_error(pose, np.array([1, 1]), limbs) == pytest.approx(0.25)
