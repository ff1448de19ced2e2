import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hpejax import skeletons, synthetic
from hpejax.models import Lifter, Morpher


@pytest.mark.parametrize(("module", "count"), [(Lifter, 10_598_451), (Morpher, 4_264_992)])
def test_defaults_have_the_published_number_of_parameters(module, count):
    shapes = jax.eval_shape(module(skeletons.load("canonpose16")).init, jax.random.key(0), jnp.zeros((1, 16, 3)))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count


@pytest.mark.parametrize(
    "style", [{}, {"block": "gated", "rotation": "6d", "center_on_root": False, "limb_features": True}]
)
def test_lifting_ignores_place_size_and_missing_joints(people, style):
    lifter = Lifter(synthetic.SKELETON, width=16, pose_blocks=0, rotation_blocks=0, **style)
    keypoints = people.keypoints[:3].copy()
    keypoints[:, 0, 0] = 0
    variables = lifter.lazy_init(jax.random.key(0), keypoints)
    moved = np.where(keypoints[..., 2:] > 0, keypoints * (0.3, 0.3, 1) + (70, -20, 0), (np.nan, 1e9, 0))
    first, second = (jax.jit(lifter.apply)(variables, x) for x in (keypoints, moved))
    np.testing.assert_allclose(first.in_camera, second.in_camera, atol=5e-3)
    np.testing.assert_allclose(np.linalg.det(first.rotation), 1, atol=1e-5)

    variables["frame"] = {"handedness": -1.0, "upright": np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])}
    mirrored = jax.jit(lifter.apply)(variables, keypoints)
    np.testing.assert_allclose(mirrored.in_camera, first.in_camera * np.array([1, 1, -1]), atol=1e-5)
    np.testing.assert_allclose(np.linalg.det(mirrored.rotation), 1, atol=1e-5)


def test_a_bfloat16_network_keeps_its_geometry_in_float32():
    lifter = Lifter(synthetic.SKELETON, width=16, dtype=jnp.bfloat16)
    lifted, _ = jax.eval_shape(lifter.init_with_output, jax.random.key(0), jnp.zeros((2, 17, 3)))
    assert lifted.pose.dtype == lifted.rotation.dtype == jnp.float32
