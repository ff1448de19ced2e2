"""Each step alone, against a scene whose cameras are known."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from hpejax import multiview, synthetic
from hpejax.geometry import robust
from hpejax.multiview.trajectory import TrajectoryFit
from hpejax.tracking import Tracker

SKELETON = synthetic.SKELETON


@pytest.fixture(scope="module")
def world(studio):
    return studio(("walk", "kick"), seed=1)[1].astype(float)


def test_triangulation_is_exact_through_a_distorting_lens(ring, world):
    rig = ring(distortion=(-0.2, 0.05, 0.002, -0.001, 0.0))
    keypoints = np.pad(rig.project(world), [(0, 0)] * 3 + [(0, 1)], constant_values=1)
    np.testing.assert_allclose(multiview.triangulate(rig, keypoints, 1e6 * keypoints[..., 2]), world, atol=1e-6)


def test_calibration_recovers_the_true_cameras(ring, shoot, world, random):
    rig = ring()
    poses = world - world.mean(axis=1, keepdims=True)
    rough = Rotation.from_rotvec(0.05 * random.normal(size=(4, 3))).as_matrix() @ rig.rotation
    rotations = np.broadcast_to(rough, (len(world), 4, 3, 3))
    bones = np.array(SKELETON.bones())
    found, noise = multiview.calibrate(shoot(rig, world), poses, rotations, np.zeros(len(world), int), bones, 1.0)
    relative = Rotation.from_matrix(found.rotation @ found.rotation[0].T @ rig.rotation[0] @ rig.rotation.mT)
    assert np.degrees(relative.magnitude()).max() < 2
    np.testing.assert_allclose(found.focal, rig.focal, rtol=0.04)
    assert noise < 0.006


def test_a_trajectory_beats_triangulation_and_knows_its_error(ring, shoot, world):
    rig = ring()
    keypoints = shoot(rig, world[:60], noise=3.0)
    alone = multiview.triangulate(rig, keypoints, 1e4 * keypoints[..., 2])
    points, uncertainty = TrajectoryFit(rig, 0.011, SKELETON, 30)(keypoints, alone, np.arange(60))
    errors, before = (np.linalg.norm(found - world[:60], axis=-1) for found in (points, alone))
    assert errors.mean() < 0.75 * before.mean()
    assert np.mean(errors < uncertainty) > 0.9
    assert np.median(uncertainty) < 4 * np.median(errors)


def test_the_ground_is_found_in_a_tilted_world(world):
    tilt = Rotation.from_rotvec([0.5, 1.0, -0.3]).as_matrix()
    tilted = world[:60] @ tilt.T + (1, 2, 3)
    ground = multiview.find_ground([tilted], SKELETON, 30, np.array([0.0, 1, 0]))
    assert np.degrees(np.arccos((ground.rotation @ tilt)[1, 1])) < 3
    np.testing.assert_allclose(
        (tilted @ ground.rotation.T + ground.shift)[..., 1].mean(), world[:60, :, 1].mean(), atol=0.03
    )


def test_reweighting_minimises_scipys_cauchy_loss(random):
    design = random.normal(size=(200, 2))
    targets = design @ (2, -1) + 0.1 * random.standard_cauchy(200)

    def solve(weights):
        solution = np.linalg.solve(design.T @ (weights[:, None] * design), design.T @ (weights * targets))
        return solution, targets - design @ solution, np.ones(200)

    expected = least_squares(lambda x: targets - design @ x, (2, -1), loss="cauchy", f_scale=0.2, ftol=1e-14).x
    np.testing.assert_allclose(robust.reweighted(solve, np.ones(200), [0.2] * 50)[0], expected, atol=1e-5)


def test_the_tracker_keeps_identities_until_its_patience_ends():
    tracker = Tracker(patience=2, max_cost=1.0)

    def update(frame, *places):
        return tracker.update(frame, places, lambda live: np.abs(np.c_[list(places)] - [track.state for track in live]))

    assert update(0, 0.0, 5.0) == [0, 1]
    assert update(1, 5.5, 0.2, 9.0) == [1, 0, 2]
    assert update(3, 0.4) == [0]
    assert update(4, 5.5, 0.5) == [3, 0]
