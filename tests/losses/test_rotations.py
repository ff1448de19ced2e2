import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpejax import geometry, losses

AXIS = np.array([2, -3, 6]) / 7
TARGET = Rotation.from_rotvec([0.3, -1.2, 0.8]).as_matrix().astype(np.float32)


def from_target(loss, target=TARGET):
    return lambda vector: loss(jnp.matmul(target, geometry.rodrigues(vector), precision="highest"), target)


def test_geodesic_matches_scipy():
    first, second = Rotation.random(300, random_state=0), Rotation.random(300, random_state=1)
    angles = (first.inv() * second).magnitude()
    np.testing.assert_allclose(losses.so3_geodesic(first.as_matrix(), second.as_matrix()), angles, atol=1e-6)
    np.testing.assert_allclose(losses.so3_geodesic_squared(first.as_matrix(), second.as_matrix()), angles**2, atol=1e-5)


@pytest.mark.parametrize("angle", [1e-4, 0.0099, 0.0101, 1, np.pi - 1e-3])
def test_gradients_are_right_near_0_and_pi(angle):
    for loss, value, derivative in (
        (losses.so3_geodesic, angle, 1),
        (losses.so3_geodesic_squared, angle**2, 2 * angle),
    ):
        found, gradient = jax.value_and_grad(from_target(loss))(jnp.array(angle * AXIS))
        assert found == pytest.approx(value, rel=2e-3)
        np.testing.assert_allclose(gradient / derivative, AXIS, atol=2e-3)


def test_equal_rotations_are_a_smooth_minimum_of_the_square():
    for loss in (losses.so3_geodesic, losses.so3_geodesic_squared):
        value, gradient = jax.value_and_grad(from_target(loss))(jnp.zeros(3))
        assert value == 0
        np.testing.assert_array_equal(gradient, 0)
    curvature = jax.hessian(from_target(losses.so3_geodesic_squared))(jnp.zeros(3))
    np.testing.assert_allclose(curvature, 2 * np.eye(3), atol=1e-5)


def test_a_half_turn_has_a_bounded_subgradient():
    value, gradient = jax.value_and_grad(losses.so3_geodesic)(np.diag([1.0, -1, -1]), np.eye(3))
    assert value == pytest.approx(np.pi)
    assert np.abs(gradient).max() <= 1
