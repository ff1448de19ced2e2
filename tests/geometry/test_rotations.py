import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpejax import geometry

AXIS = np.array([2, -3, 6]) / 7


def finite_differences(function, point):
    return np.stack([function(point + step) - function(point - step) for step in 1e-6 * np.eye(len(point))], -1) / 2e-6


@pytest.mark.parametrize("angle", [0, 1e-6, 0.0999, 0.1001, 0.2, 0.4, 1, np.pi - 1e-4, np.pi, 7])
@pytest.mark.parametrize(
    ("function", "oracle"),
    [(geometry.rodrigues, Rotation.as_matrix), (geometry.quaternion_from_axis_angle, Rotation.as_quat)],
)
def test_from_axis_angle_matches_scipy_with_its_jacobian(function, oracle, angle):
    def expected(vector):
        return oracle(Rotation.from_rotvec(vector))

    np.testing.assert_allclose(function(angle * AXIS), expected(angle * AXIS), atol=2e-6)
    jacobian = jax.jacrev(function)(jnp.array(angle * AXIS))
    np.testing.assert_allclose(jacobian, finite_differences(expected, angle * AXIS), atol=1e-5)


@pytest.mark.parametrize("angle", [0, 1e-6, 0.2, 0.21, 2, np.pi - 1e-4])
def test_the_logarithm_inverts_rodrigues_with_its_jacobian(angle):
    def round_trip(vector):
        return geometry.axis_angle_from_rotation(geometry.rodrigues(vector))

    np.testing.assert_allclose(round_trip(angle * AXIS), angle * AXIS, rtol=1e-5)
    np.testing.assert_allclose(jax.jacrev(round_trip)(jnp.array(angle * AXIS)), np.eye(3), atol=1e-5)


def test_conversions_match_scipy():
    rotations = Rotation.random(500, random_state=0)
    matrices, quaternions = rotations.as_matrix(), rotations.as_quat(canonical=True)
    np.testing.assert_allclose(geometry.quaternion_from_rotation(matrices), quaternions, atol=1e-6)
    np.testing.assert_allclose(geometry.axis_angle_from_rotation(matrices), rotations.as_rotvec(), atol=2e-6)
    np.testing.assert_allclose(geometry.rotation_from_quaternion(-3 * quaternions), matrices, atol=2e-6)
    np.testing.assert_allclose(geometry.axis_angle_from_quaternion(-3 * quaternions), rotations.as_rotvec(), atol=2e-6)
    np.testing.assert_allclose(geometry.rotation_from_6d(geometry.rotation_to_6d(matrices)), matrices, atol=2e-6)


def test_half_turns_come_back():
    matrices = Rotation.from_rotvec(np.pi * np.vstack([np.eye(3), AXIS])).as_matrix()
    np.testing.assert_allclose(geometry.rodrigues(geometry.axis_angle_from_rotation(matrices)), matrices, atol=2e-6)


def test_6d_is_two_consecutive_columns_at_any_scale_and_shear():
    matrices = Rotation.random(12, random_state=0).as_matrix().reshape(3, 4, 3, 3)
    columns = np.concatenate([3 * matrices[..., 0], 0.2 * matrices[..., 1] + 0.5 * matrices[..., 0]], axis=-1)
    np.testing.assert_allclose(geometry.rotation_from_6d(columns), matrices, atol=2e-6)


def test_nearest_rotation_matches_the_svd_and_never_reflects(random):
    matrices = random.normal(size=(200, 3, 3)) * 10 ** random.uniform(-2, 2, (200, 1, 1))
    u, _, vt = np.linalg.svd(matrices)
    u[..., 2] *= np.linalg.det(u @ vt)[:, None]
    np.testing.assert_allclose(geometry.nearest_rotation(matrices), u @ vt, atol=1e-4)
    np.testing.assert_allclose(geometry.nearest_rotation(np.zeros((3, 3))), np.eye(3))


def test_nearest_rotation_has_a_gradient_at_a_rotation(random):
    change = random.normal(size=(3, 3)).astype(np.float32)
    derivative = jax.jvp(geometry.nearest_rotation, (jnp.eye(3),), (change,))[1]
    np.testing.assert_allclose(derivative, (change - change.T) / 2, atol=1e-4)


def test_wrong_shapes_are_refused_by_name():
    with pytest.raises(ValueError, match=r"`axis_angle`.*\(5, 4\)"):
        geometry.rodrigues(np.zeros((5, 4)))
    with pytest.raises(ValueError, match="`points`"):
        geometry.rotate(np.zeros((5, 3, 3)), np.zeros((4, 17, 3)))


def test_half_precision_is_promoted():
    assert geometry.rodrigues(jnp.ones(3, jnp.bfloat16)).dtype == jnp.float32
