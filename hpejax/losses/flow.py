"""Losses on optical flow, after EventHPE (Zou et al., ICCV 2021), whose constants are the defaults.

Flow is (x, y) in pixels, and points from the earlier image to the later one.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import Scalar, array_function, safe_divide, safe_norm, safe_sqrt, weighted_mean
from hpejax.ops.sampling import sample, warp

_EPSILON = 1e-3
_ALPHA = 0.45


@array_function
def charbonnier(
    x: Float[Array, "*shape"], *, epsilon: Scalar = _EPSILON, alpha: Scalar = _ALPHA
) -> Float[Array, "*shape"]:
    """The generalised Charbonnier penalty: a smooth, robust stand-in for |x|.

    Args:
        x: the residuals.
        epsilon: the size under which the penalty is quadratic.
        alpha: 0.5 approaches L1, and less is more robust.

    Returns:
        (x^2 + epsilon^2)^alpha for each element.

    Example:
        >>> round(float(charbonnier(3.0, epsilon=4.0, alpha=0.5)), 3)
        5.0
    """
    squared = x**2 + epsilon**2
    # On a CPU, exp and log are vectorised and a general power is not.
    return jnp.where(squared == 0, 0, jnp.exp(alpha * jnp.log(jnp.where(squared == 0, 1, squared))))


@array_function
def photometric(
    flow: Float[Array, "*batch H W 2"],
    earlier: Float[Array, "*batch H W C"],
    later: Float[Array, "*batch H W C"],
    *,
    epsilon: Scalar = _EPSILON,
    alpha: Scalar = _ALPHA,
) -> Float[Array, "*batch H W"]:
    """The brightness constancy loss of self-supervised optical flow. It samples as `ops.warp` does.

    Args:
        flow: from `earlier` to `later`, which are images.
        epsilon, alpha: those of `charbonnier`.

    Returns:
        At each pixel p, the `charbonnier` of earlier(p) - later(p + flow(p)), averaged over the channels.
    """
    return jnp.mean(charbonnier(earlier - warp(later, flow), epsilon=epsilon, alpha=alpha), axis=-1)


@array_function
def smoothness(
    flow: Float[Array, "*batch H W 2"], *, epsilon: Scalar = _EPSILON, alpha: Scalar = _ALPHA
) -> Float[Array, "*batch"]:
    """The first-order smoothness loss of optical flow.

    Args:
        epsilon, alpha: those of `charbonnier`.

    Returns:
        The mean `charbonnier` of the differences between neighbours: across, down and along both diagonals.
    """
    differences = (
        flow[..., :, 1:, :] - flow[..., :, :-1, :],
        flow[..., 1:, :, :] - flow[..., :-1, :, :],
        flow[..., 1:, 1:, :] - flow[..., :-1, :-1, :],
        flow[..., 1:, :-1, :] - flow[..., :-1, 1:, :],
    )
    means = [
        jnp.mean(charbonnier(difference, epsilon=epsilon, alpha=alpha), axis=(-3, -2, -1))
        for difference in differences
        if all(difference.shape[-3:])  # A single row has no neighbours below.
    ]
    return sum(means, jnp.zeros(flow.shape[:-3])) / max(len(means), 1)


@array_function
def flow_coherence(
    flow: Float[Array, "*batch H W 2"],
    points: Float[Array, "*batch P 2"],
    motion: Float[Array, "*batch P 2"],
    *,
    weights: Float[Array, "*#batch P"] | None = None,
    threshold: Scalar = 4.0,
    epsilon: Scalar = _EPSILON,
) -> Float[Array, "*batch"]:
    """EventHPE's loss between the flow and the motion of a body's projected vertices.

    Args:
        points: where each point is in the earlier image, as (x, y) in pixels.
        motion: how far it moves in the image.
        weights: make the mean a weighted one, as over the visible points.
        threshold: a point adds 0 if its flow is no longer than so many pixels, or if it is outside the image.
        epsilon: a motion's length counts as sqrt(|motion|^2 + epsilon^2), which bounds the gradient at rest.

    Returns:
        The mean over the points of 1 - the cosine between each one's motion and the flow at it.
    """
    height, width = flow.shape[-3:-1]
    sampled = sample(flow, points)
    outside = jnp.any((points < -0.5) | (points > jnp.array([width, height]) - 0.5), axis=-1)
    lengths = safe_norm(sampled) * safe_sqrt(jnp.sum(motion**2, axis=-1) + epsilon**2)
    cosine = safe_divide(jnp.sum(sampled * motion, axis=-1), lengths)
    # No comparison holds for NaN, so it reaches the result.
    terms = jnp.where(outside | (safe_norm(sampled) <= threshold), 0 * cosine, 1 - cosine)
    return jnp.mean(terms, axis=-1) if weights is None else weighted_mean(terms, weights, axis=-1)
