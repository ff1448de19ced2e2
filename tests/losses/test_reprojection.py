import itertools

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpejax import losses

VIEWS, JOINTS = 3, 7


def by_the_book(pose, keypoints, confidence):
    present = confidence > 0
    first, second = (x[present] / np.sqrt(np.mean(x[present] ** 2)) for x in (pose[:, :2], keypoints))
    return np.sum(confidence[present, None] * np.abs(first - second)) / (2 * JOINTS)


@pytest.fixture
def views(random):
    confidence = random.random((VIEWS, JOINTS)) * (random.random((VIEWS, JOINTS)) > 0.2)
    rotations = Rotation.random(VIEWS, random_state=0).as_matrix()
    return random.normal(size=(VIEWS, JOINTS, 3)), rotations, 90 * random.normal(size=(VIEWS, JOINTS, 2)), confidence


def test_view_and_camera_mixing_match_loops(views):
    poses, rotations, keypoints, confidence = views
    others = Rotation.random(VIEWS, random_state=1).as_matrix()
    mixed = losses.view_mixed_reprojection(*views)
    shuffled = losses.camera_mixed_reprojection(poses, rotations, others, keypoints, confidence)
    for s, t in itertools.product(range(VIEWS), repeat=2):
        for found, rotation in ((mixed, rotations[t]), (shuffled, others[t] @ others[s].T @ rotations[s])):
            assert found[s, t] == pytest.approx(
                by_the_book(poses[s] @ rotation.T, keypoints[t], confidence[t]), rel=1e-4
            )


def test_gradient_matches_finite_differences(views, random):
    poses, rotations, keypoints, confidence = views

    def total(poses):
        pairs = itertools.product(range(VIEWS), repeat=2)
        return sum(by_the_book(poses[s] @ rotations[t].T, keypoints[t], confidence[t]) for s, t in pairs)

    step = 1e-6 * random.normal(size=poses.shape)
    gradient = jax.grad(lambda p: losses.view_mixed_reprojection(p, *views[1:]).sum())(poses)
    assert np.vdot(gradient, step) == pytest.approx((total(poses + step) - total(poses - step)) / 2, rel=1e-3)


def test_an_empty_view_of_nans_costs_nothing_and_keeps_gradients_finite(views):
    poses, rotations, keypoints, confidence = views
    keypoints[1], confidence[1] = np.nan, 0

    def loss(poses):
        return losses.view_mixed_reprojection(poses, rotations, keypoints, confidence, recenter=np.arange(VIEWS) > 0)

    assert not loss(poses)[:, 1].any()
    assert np.isfinite(jax.grad(lambda p: loss(p).sum())(poses)).all()


def test_the_depth_mirror_costs_the_same_until_there_is_perspective(views):
    poses, rotations, _, confidence = views
    poses, mirror = np.broadcast_to(poses[0], poses.shape), np.diag([1, 1, -1])
    seen = poses @ rotations.mT
    keypoints = 500 + 40 * seen[..., :2] / (seen[..., 2:] + 10)

    def loss(poses, rotations, **options):
        return losses.view_mixed_reprojection(
            poses, rotations, keypoints, confidence, recenter=np.ones(1, bool), **options
        )

    mirrored = poses @ mirror, mirror @ rotations @ mirror
    np.testing.assert_allclose(loss(poses, rotations), loss(*mirrored), atol=1e-6)
    assert (
        loss(poses, rotations, inverse_distance=0.1).max() < 1e-4 < 0.01 < loss(*mirrored, inverse_distance=0.1).mean()
    )


def test_leading_axes_equal_vmap(views):
    batch = [np.stack([array, array[::-1]]) for array in views]
    expected = jax.vmap(losses.view_mixed_reprojection)(*batch)
    np.testing.assert_allclose(losses.view_mixed_reprojection(*(x[None] for x in batch))[0], expected, atol=1e-6)


def test_mismatched_views_are_refused_by_name(views):
    with pytest.raises(ValueError, match="`confidence`"):
        losses.view_mixed_reprojection(*views[:3], views[3][:2])
