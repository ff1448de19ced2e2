import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpejax import metrics


def test_errors_match_scipy_and_least_squares(random):
    target = 300 * random.normal(size=(17, 3))
    predicted = (target + 60 * random.normal(size=(17, 3))) / 400 + 5
    one, other = predicted - predicted[0], target - target[0]
    scale = np.linalg.lstsq(one.reshape(-1, 1), other.ravel())[0]
    expected = np.linalg.norm(scale * one - other, axis=-1)
    np.testing.assert_allclose(metrics.joint_errors(predicted, target, align="scale"), expected, atol=0.01)

    one, other = predicted - predicted.mean(axis=0), target - target.mean(axis=0)
    turned = Rotation.align_vectors(other, one)[0].apply(one)
    expected = np.linalg.norm(turned * np.vdot(turned, other) / np.vdot(one, one) - other, axis=-1)
    np.testing.assert_allclose(metrics.joint_errors(predicted, target, align="similarity"), expected, atol=0.01)


def test_summaries_skip_unlabelled_joints():
    errors = np.array([100, 200, np.nan])
    assert (metrics.mpjpe(errors), metrics.pck(errors, threshold=150), metrics.cps(errors, limit=300)) == (150, 50, 100)


def test_cps_is_the_area_under_its_curve(random):
    errors, thresholds = 350 * random.random((200, 3)), np.linspace(0, 300, 3001)
    area = np.trapezoid(metrics.correct_pose_curve(errors, thresholds).mean(axis=0), thresholds)
    assert metrics.cps(errors, limit=300).mean() == pytest.approx(area, abs=0.1)


def test_a_nan_prediction_spoils_the_score(random):
    target = random.normal(size=(5, 3))
    predicted = np.where(np.arange(5)[:, None] == 3, np.nan, target)
    assert metrics.mpjpe(metrics.joint_errors(predicted, target, align="root")) == np.inf
