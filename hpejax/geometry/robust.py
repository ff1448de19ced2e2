"""Robust least squares, for NumPy and JAX arrays alike."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Solution = TypeVar("Solution")
Values = TypeVar("Values", bound=Any)


def cauchy_weights(residuals: Values, scale: Any) -> Values:
    """The weights under which least squares minimises the Cauchy loss. They halve at a residual of `scale`."""
    return 1 / (1 + (residuals / scale) ** 2)


def pseudo_huber(squared_residuals: Values, scale: Any) -> Values:
    """A loss that equals the squared residual well under `scale`, and grows linearly above it."""
    return 2 * scale**2 * ((1 + squared_residuals / scale**2) ** 0.5 - 1)


def pseudo_huber_weights(squared_residuals: Values, scale: Any) -> Values:
    """The weights under which least squares minimises `pseudo_huber`."""
    return (1 + squared_residuals / scale**2) ** -0.5


def reweighted(
    solve: Callable[[Values], tuple[Solution, Values, Values]], weights: Values, scales: Iterable[float]
) -> tuple[Solution, Values]:
    """Iteratively reweighted least squares under the Cauchy loss. Returns the last solution, and the weights after it.

    Args:
        solve: from weights to the solution, the size of each residual, and each one's precision as an inlier.
        weights: for the first round.
        scales: the Cauchy scale after each round. Falling ones keep a poor start from locking outliers in.
    """
    for scale in scales:
        solution, residuals, precision = solve(weights)
        weights = precision * cauchy_weights(residuals, scale)
    return solution, weights
