import jax
import numpy as np
import pytest
from scipy import ndimage

from hpejax import losses, ops


def test_charbonnier_and_its_derivative():
    x = np.array([-2, 0, 1e-3, 5])
    np.testing.assert_allclose(losses.charbonnier(x, epsilon=0.01, alpha=0.45), (x**2 + 1e-4) ** 0.45, rtol=1e-5)
    assert jax.value_and_grad(losses.charbonnier)(0.0, epsilon=0.0, alpha=0.5) == (0, 0)
    assert np.isnan(losses.charbonnier(np.nan))


def test_warp_matches_scipy_inside_and_outside_the_image(random):
    image, flow = random.random((7, 9, 1)), random.normal(0, 4, (7, 9, 2))
    expected = ndimage.map_coordinates(image[..., 0], np.mgrid[:7, :9] + flow.T.mT[::-1], order=1, mode="nearest")
    np.testing.assert_allclose(ops.warp(image, flow)[..., 0], expected, atol=1e-5)


def test_photometric_is_least_for_the_true_flow_and_leads_there_from_zero():
    y, x = np.mgrid[:12, :16, :1][:2].astype(np.float32)
    earlier, later = (np.sin((x - dx) / 9) + y / 7 for dx in (0, 2))
    true = np.broadcast_to(np.float32([2, 0]), (12, 16, 2))
    np.testing.assert_allclose(losses.photometric(true, earlier, later, epsilon=0.0)[:, :-2], 0, atol=1e-5)
    gradient = jax.grad(lambda flow: losses.photometric(flow, earlier, later, epsilon=0.0, alpha=1.0).sum())(0 * true)
    expected = -2 * (earlier - later)[:, :-1] * np.diff(later, axis=1)
    np.testing.assert_allclose(gradient[:, :-1, :1], expected, atol=1e-5)


def test_smoothness_of_constant_and_linear_flow():
    value, gradient = jax.value_and_grad(losses.smoothness)(np.zeros((4, 5, 2)))
    assert value == pytest.approx(1e-6**0.45)
    np.testing.assert_array_equal(gradient, 0)
    ramp = np.broadcast_to(np.arange(5.0)[:, None], (4, 5, 2))
    assert losses.smoothness(ramp, epsilon=0.0) == pytest.approx(3 / 4)


def test_flow_coherence_counts_only_points_with_strong_flow():
    flow = np.zeros((4, 6, 2))
    flow[:, 3:, 0] = 10
    points = np.array([[4.0, 1], [4, 2], [4, 3], [0, 0], [9, 1]])
    motion = np.array([[3.0, 0], [0, 3], [-3, 0], [-3, 0], [-3, 0]])
    assert losses.flow_coherence(flow, points, motion) == pytest.approx((0 + 1 + 2) / 5, abs=1e-5)
    for arguments, weights in (((0 * flow, points, 0 * motion), None), ((flow, points, motion), np.zeros(5))):
        value, gradients = jax.value_and_grad(losses.flow_coherence, (0, 1, 2))(*arguments, weights=weights)
        assert value == 0
        assert not any(np.any(gradient) for gradient in gradients)
