"""Each step alone, against a scene whose cameras are known."""

import dataclasses
import itertools

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from hpejax import multiview, synthetic
from hpejax.geometry import robust
from hpejax.multiview import association, bearings, bundle, lag_search, lenses
from hpejax.multiview.trajectory import Prior, TrajectoryFit
from hpejax.structures import CameraRig
from hpejax.tracking import Tracker
from hpejax.tracking.paths import cheapest_path
from hpejax.tracking.sides import steady_sides

SKELETON = synthetic.SKELETON


@pytest.fixture(scope="module")
def world(studio):
    return studio(("walk", "kick"), seed=1)[1].astype(float)


def test_triangulation_is_exact_through_a_distorting_lens(ring, world):
    rig = ring(distortion=(-0.2, 0.05, 0.002, -0.001, 0.0))
    keypoints = np.pad(rig.project(world), [(0, 0)] * 3 + [(0, 1)], constant_values=1)
    np.testing.assert_allclose(multiview.triangulate(rig, keypoints, 1e6 * keypoints[..., 2]), world, atol=1e-6)


def seen_straight(rig, world):
    """What a perfect lifter would give."""
    in_camera = rig.to_cameras(world)
    sight = bearings.rotation_between(np.array([0.0, 0, 1]), bearings.unit(in_camera.mean(axis=2)))
    return (in_camera - in_camera.mean(axis=2, keepdims=True)) @ sight


def observed(rig, world, shoot, random, noise=1.0):
    shapes = seen_straight(rig, world)
    shapes += (0, 0, 0.05) * random.normal(size=shapes.shape)
    person = np.zeros(len(world), int)
    return bundle.Observations(shoot(rig, world, noise), shapes, person, np.full(17, 0.2), np.array(SKELETON.bones()))


def relative_degrees(found, rig):
    relative = found.rotation @ found.rotation[0].T @ rig.rotation[0] @ rig.rotation.mT
    return np.degrees(Rotation.from_matrix(relative).magnitude())


@pytest.mark.parametrize("k1", [0.0, -0.15])
def test_calibration_recovers_the_true_cameras(ring, shoot, world, random, k1):
    rig = ring(distortion=(k1, 0, 0, 0, 0))
    spread = world + np.array([1.5, 0, 1.5]) * random.uniform(-1, 1, (len(world), 1, 3))
    seen = observed(rig, spread, shoot, random)
    survey = multiview.Survey.of_poses(dataclasses.replace(CameraRig.uncalibrated(4), size=rig.size), *seen[:2])
    found, noise, turns = multiview.calibrate(survey.rig, survey.prior, seen, np.arange(len(world)), 30)
    assert relative_degrees(found, rig).max() < 2
    np.testing.assert_allclose(found.focal, rig.focal, rtol=0.04)
    np.testing.assert_allclose(found.distortion[:, 0], k1, atol=0.05)
    assert noise.max() < 0.006
    assert turns is None


def test_the_bundles_jacobians_are_those_of_finite_differences(ring, shoot, world, random):
    rig = ring(distortion=(-0.2, 0.05, 0, 0, 0.01))
    prior = lenses.first_guess(rig, [])[1]._replace(sways=np.ones(4, bool))
    problem = bundle.Problem(rig, prior, observed(rig, world[::20], shoot, random), 1.0)
    residuals, by_point, by_camera, by_turn = problem.linearize()
    cameras, points, turns = (1e-6 * random.normal(size=shape) for shape in ((4, 11), (6, 17, 3), (6, 4, 3)))
    problem.move(np.r_[cameras.ravel(), np.zeros(8)], np.c_[points.reshape(6, -1), turns.reshape(6, -1)])
    expected = np.einsum("nvjia,va->nvji", by_camera, cameras) + np.einsum("nvjia,nja->nvji", by_point, points)
    expected += np.einsum("nvjia,nva->nvji", by_turn, turns)
    np.testing.assert_allclose(residuals - problem.linearize()[0], expected, atol=1e-9)


def test_a_trajectory_beats_triangulation_and_knows_its_error(ring, shoot, world):
    rig = ring()
    keypoints = shoot(rig, world[:60], noise=3.0)
    keypoints[40:, 1:] = 0
    alone = multiview.triangulate(rig, keypoints, 1e4 * keypoints[..., 2])
    seen = bearings.Bearings.of(rig, keypoints, seen_straight(rig, world[:60]))
    prior = Prior(seen.mean_shape(), bearings.locate(rig, seen, size_std=0.01))
    fit = TrajectoryFit(rig, np.full(4, 0.011), SKELETON, np.full(17, 0.1), 30)
    points, uncertainty = fit(keypoints, prior, np.arange(60), np.arange(60) / 30)
    errors, before = (np.linalg.norm(found - world[:60], axis=-1) for found in (points, alone))
    assert errors[:40].mean() < 0.75 * before[:40].mean()
    assert errors[40:].mean() < 0.1
    assert np.mean(errors < uncertainty) > 0.9
    assert uncertainty[:40].max() < 0.07 < 0.25 < uncertainty[40:].min()


def tilt_found(people, cameras):
    tilt = Rotation.from_rotvec([0.5, 1.0, -0.3]).as_matrix()
    tilted = people @ tilt.T + (1, 2, 3)
    ground = multiview.find_ground([tilted], SKELETON, 30, cameras @ tilt.T)
    heights = (tilted @ ground.rotation.T + ground.shift)[..., 1]
    return np.degrees(np.arccos((ground.rotation @ tilt)[1, 1])), heights.mean() - people[..., 1].mean(), ground


@pytest.mark.parametrize("rolls", [(0, 0, 0, 0), (25, -15, 10, -30), (90, 90, -90, 180)])
def test_the_ground_is_found_however_the_cameras_are_rolled(ring, world, rolls):
    rolled = Rotation.from_euler("z", np.c_[list(rolls)], degrees=True).as_matrix() @ ring().rotation
    degrees, height, ground = tilt_found(world[:60], rolled)
    assert degrees < 3
    assert abs(height) < 0.03
    assert ground.from_feet


@pytest.mark.parametrize("lean", [-90, 75, 90])
def test_the_cameras_give_the_vertical_of_somebody_who_lies(ring, studio, lean):
    lying = studio(("reach",))[1] @ Rotation.from_euler("x", lean, degrees=True).as_matrix().T
    lying[..., 1] -= np.percentile(lying[..., 1].min(axis=1), 5) - 0.05
    degrees, height, ground = tilt_found(lying, ring().rotation[:2])
    assert degrees < 1
    assert abs(height) < 0.02
    assert not ground.from_feet


def test_clustering_lets_many_cameras_outvote_two():
    """Piece 0 fits the stranger 3 best, but the cameras that agree with it do not."""
    first, second, weights = np.array([(1, 2, 3), (0, 1, 1.5), (0, 2, 1.5), (0, 3, 2), (1, 3, -2), (2, 3, -2)]).T
    labels = association.cluster(4, [(first.astype(int), second.astype(int), weights)])
    assert labels[0] == labels[1] == labels[2] != labels[3]


def test_the_aligned_trace_is_that_of_the_svd(random):
    products = random.normal(size=(200, 3, 3)) + 3 * Rotation.random(200, rng=random).as_matrix()
    expected = np.einsum("nab,nab->n", bearings.best_rotation(products), products)
    np.testing.assert_allclose(lag_search.aligned_trace(products), expected, rtol=1e-3)


def test_the_cheapest_path_is_that_of_a_full_search(random):
    costs, transitions = random.random((6, 3)), random.random((5, 3, 3))

    def total(path):
        return costs[range(6), path].sum() + transitions[range(5), path[:-1], path[1:]].sum()

    assert tuple(cheapest_path(costs, transitions)) == min(itertools.product(range(3), repeat=6), key=total)


def test_exchanged_sides_are_undone_and_a_turning_walker_is_left_alone(ring, shoot, world):
    angles = np.linspace(0, 2 * np.pi, 60)[:, None]
    turning = (world[:60] - world[:60, :1] * (1, 0, 1)) @ Rotation.from_euler("y", angles).as_matrix().mT
    track = shoot(ring(), turning, noise=2.0)[:, 0]
    np.testing.assert_array_equal(steady_sides(track, SKELETON, 30), track)
    track = shoot(ring(), world[60:], noise=2.0)[:, 0]
    faulty = track.copy()
    faulty[10:25] = track[10:25, SKELETON.mirror]
    faulty[40:44] = track[40:44, SKELETON.side_swaps()[1]]
    np.testing.assert_array_equal(steady_sides(faulty, SKELETON, 30), track)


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
