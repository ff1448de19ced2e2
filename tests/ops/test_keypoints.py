import numpy as np
import pytest

from hpejax import ops


@pytest.mark.parametrize("root_confidence", [1, 0])
def test_normalising_removes_place_and_size_even_without_a_root(random, root_confidence):
    points, confidence = random.normal(size=(6, 2)), np.array([root_confidence, 1, 0.2, 0, 1, 1])
    normal = np.asarray(ops.normalize_keypoints(points, confidence, root=(0,)))
    np.testing.assert_allclose(ops.normalize_keypoints(40 * points + 900, confidence, root=(0,)), normal, atol=1e-5)
    present = normal[confidence > 0]
    assert np.mean(present**2) == pytest.approx(1)
    assert not normal[confidence == 0].any()
    np.testing.assert_allclose(normal[0] if root_confidence else present.mean(axis=0), 0, atol=1e-6)


def test_a_pose_needs_four_joints_with_some_extent(random):
    points = np.stack([random.normal(size=(5, 2)), random.normal(size=(5, 2)), np.ones((5, 2))])
    confidence = np.array([[1, 1, 1, 1, 0], [1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
    assert ops.has_pose(points, confidence).tolist() == [True, False, False]


def test_flipping_negates_x_and_swaps_sides():
    assert ops.flip_points(np.array([[1, 2, 0.5], [3, 4, 1]]), (1, 0)).tolist() == [[-3, 4, 1], [-1, 2, 0.5]]
