"""Events as frames."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from hpejax.arrays import array_function


@array_function
def event_frames(
    t: Real[Array, "*batch N"],
    x: Int[Array, "*batch N"],
    y: Int[Array, "*batch N"],
    weights: Float[Array, "*#batch N"],
    edges: Real[Array, "*#batch E"],
    *,
    size: tuple[int, int],
) -> Float[Array, "*batch H W E-1"]:
    """Accumulates an event camera's events into frames.

    The events may come in any order. Those outside the edges or the image are left out, as are those of weight 0.

    Args:
        t, edges: the events' times, and the limits of the time bins. Subtract an epoch on the host first, as JAX
            holds only 32 bits of them.
        x, y: each event's column and row.
        weights: what each adds, such as its polarity.
        size: (height, width).

    Returns:
        The sum of the weights at each pixel, with a channel from each edge up to the next.
    """
    height, width = size
    bins = edges.shape[-1] - 1

    def frame(t: Array, x: Array, y: Array, weights: Array, edges: Array) -> Array:
        channel = sum((t >= edge for edge in edges), -1)
        inside = (channel >= 0) & (channel < bins) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
        sums = jnp.zeros(height * width * bins)
        cell = jnp.where(inside, (y.astype(int) * width + x) * bins + channel, len(sums))
        sums = sums.at[cell].add(weights, mode="drop", wrap_negative_indices=False)
        return sums.reshape(height, width, bins)

    return jnp.vectorize(frame, signature="(n),(n),(n),(n),(e)->(h,w,m)")(t, x, y, weights, edges)
