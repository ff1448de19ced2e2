import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpejax import geometry


@pytest.mark.parametrize("angle", [0, 1e-6, 0.0999, 0.1001, 1, np.pi - 1e-4, np.pi, 7])
def test_rodrigues_and_its_jacobian_match_scipy(angle):
    vector = angle * np.array([2, -3, 6]) / 7
    steps = 1e-6 * np.eye(3)
    slopes = (
        Rotation.from_rotvec(vector + steps).as_matrix() - Rotation.from_rotvec(vector - steps).as_matrix()
    ) / 2e-6
    np.testing.assert_allclose(geometry.rodrigues(vector), Rotation.from_rotvec(vector).as_matrix(), atol=2e-6)
    np.testing.assert_allclose(jax.jacrev(geometry.rodrigues)(jnp.array(vector)), np.moveaxis(slopes, 0, -1), atol=1e-5)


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
    slope = jax.jvp(geometry.nearest_rotation, (jnp.eye(3),), (change,))[1]
    np.testing.assert_allclose(slope, (change - change.T) / 2, atol=1e-4)


def test_wrong_shapes_are_refused_by_name():
    with pytest.raises(ValueError, match=r"`axis_angle`.*\(5, 4\)"):
        geometry.rodrigues(np.zeros((5, 4)))
    with pytest.raises(ValueError, match="`points`"):
        geometry.rotate(np.zeros((5, 3, 3)), np.zeros((4, 17, 3)))


def test_half_precision_is_promoted():
    assert geometry.rodrigues(jnp.ones(3, jnp.bfloat16)).dtype == jnp.float32
