import numpy as np
from scipy.spatial.transform import Rotation

from hpejax import geometry


def test_similarity_is_recovered_past_unlabelled_points(random):
    source, rotation = random.normal(size=(9, 3)), Rotation.random(random_state=1)
    target = 2.5 * rotation.apply(source) + (1, 2, 3)
    target[0] = np.nan
    found = geometry.fit_similarity(source, target, weights=np.arange(9))
    np.testing.assert_allclose(found.rotation, rotation.as_matrix(), atol=1e-5)
    np.testing.assert_allclose([found.scale, *found.translation], [2.5, 1, 2, 3], atol=1e-5)


def test_no_alignment_undoes_a_mirror(random):
    points = random.normal(size=(17, 3))
    assert np.abs(geometry.align_similarity(points * (1, 1, -1), points) - points).mean() > 0.2
    assert np.abs(geometry.align_scale(-points, points) - points).mean() > 0.2


def test_a_camera_sees_its_target_in_the_centre_and_up_as_up():
    eye, target = np.array([1.0, 2, 5]), np.array([0.0, 1, 0])
    rotation = np.asarray(geometry.look_at(eye, target))
    points = (target + np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0]]) - eye) @ rotation.T
    center, above, right = np.asarray(geometry.project_pinhole(points, 1000.0, np.array([320, 240])))
    np.testing.assert_allclose([*center, np.linalg.det(rotation), above[0]], [320, 240, 1, 320], atol=1e-3)
    assert above[1] < 240
    assert right[0] > 320


def test_unprojection_and_weak_perspective(random):
    points, center = random.uniform(1, 2, (5, 3)), np.array([3.0, 4])
    pixels = geometry.project_pinhole(points, 50.0, center)
    np.testing.assert_allclose(geometry.unproject_pinhole(pixels, points[:, 2], 50.0, center), points, atol=1e-5)
    image = geometry.project_weak_perspective(points, scale=2.0, shift=center)
    np.testing.assert_allclose(image, 2 * points[:, :2] + center, atol=1e-5)


def test_inverse_distance_gives_a_pinhole_view(random):
    points = random.normal(size=(17, 3))
    pinhole = 8 * points[:, :2] / (points[:, 2:] + 8)
    np.testing.assert_allclose(geometry.project_weak_perspective(points, inverse_distance=1 / 8), pinhole, atol=1e-5)


def test_forward_kinematics_matches_a_walk_down_a_random_tree(random):
    parents = (-1, *(int(random.integers(max(joint - 2, 0), joint)) for joint in range(1, 20)))
    rest, local = random.normal(size=(20, 3)), Rotation.random(20, random_state=2)
    positions, world = [rest[0]], [local[0]]
    for joint, parent in list(enumerate(parents))[1:]:
        positions.append(positions[parent] + world[parent].apply(rest[joint] - rest[parent]))
        world.append(world[parent] * local[joint])
    found = geometry.forward_kinematics(local.as_matrix()[None], rest, parents)
    np.testing.assert_allclose(found[0][0], positions, atol=2e-5)
    np.testing.assert_allclose(found[1][0], Rotation.concatenate(world).as_matrix(), atol=1e-5)
