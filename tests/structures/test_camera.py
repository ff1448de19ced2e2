import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpejax.structures import Boxes, Camera, CameraRig

DISTORTION = (-0.21, 0.06, 0.004, -0.003, 0.01)


@pytest.fixture
def camera():
    rotation = tuple(map(tuple, Rotation.from_rotvec([0.2, -0.5, 0.1]).as_matrix().tolist()))
    return Camera((1280, 720), 900.0, (630.0, 370.0), 1.02, DISTORTION, rotation, (0.1, -0.2, 4.0))


def test_projection_follows_opencvs_formula(camera, random):
    points = random.uniform(-1, 1, (50, 3))
    x, y, z = (points @ np.transpose(camera.rotation) + camera.translation).T
    x, y = x / z, y / z
    k1, k2, p1, p2, k3 = DISTORTION
    r2 = x**2 + y**2
    radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3
    u = 900 * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x**2)) + 630
    v = 918 * (y * radial + p1 * (r2 + 2 * y**2) + 2 * p2 * x * y) + 370
    np.testing.assert_allclose(camera.project(points), np.column_stack([u, v]))
    np.testing.assert_allclose(CameraRig.of_cameras([camera]).project(points)[0], np.column_stack([u, v]))
    np.testing.assert_allclose(camera.scaled(2).project(points), 2 * np.column_stack([u, v]) + 0.5)


def test_rays_undo_the_projection(camera, random):
    rig = CameraRig.of_cameras([camera, camera._replace(translation=(1.0, 0.0, 5.0))])
    points = random.uniform(-1, 1, (50, 3))
    offsets = points - rig.position[:, None]
    np.testing.assert_allclose(rig.rays(rig.project(points)), offsets / np.linalg.norm(offsets, axis=-1, keepdims=True))


def test_a_rig_sees_the_same_in_another_world(camera, random):
    rig = CameraRig.of_cameras([camera])
    points = random.uniform(-1, 1, (9, 3))
    rotation = Rotation.random(rng=random).as_matrix()
    moved = rig.in_world(2.5, rotation, np.array([1.0, 2.0, 3.0]))
    np.testing.assert_allclose(moved[0].project(2.5 * points @ rotation.T + (1, 2, 3)), camera.project(points))


def test_boxes_agree_across_their_conventions():
    boxes = Boxes.from_corner_size(np.array([[0.0, 0, 4, 2], [2, 0, 4, 2], [9, 9, 1, 1]]))
    np.testing.assert_array_equal(Boxes.from_center_size(boxes.center_size).corners, boxes.corners)
    np.testing.assert_allclose(boxes[:1].iou(boxes), [[1, 1 / 3, 0]])
    np.testing.assert_array_equal(Boxes.around(np.array([[4, 0], [np.nan, np.nan], [0, 2]])).corners, [0, 0, 4, 2])
    np.testing.assert_array_equal(boxes[0].padded(2, min_aspect=0.75).center_size, [2, 1, 8, 6])
