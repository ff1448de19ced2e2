"""The cheapest sequence of states, by the Viterbi algorithm."""

import numpy as np
from jaxtyping import Float, Int


def cheapest_path(costs: Float[np.ndarray, "T S"], transitions: Float[np.ndarray, "#U S S"]) -> Int[np.ndarray, " T"]:
    """`transitions[t, a, b]` is the cost of going from state a in step t to b in the next. One matrix may serve all.

    Example:
        >>> cheapest_path(np.array([[0, 3], [1, 0], [0, 3]]), 1 - np.eye(2)[None]).tolist()
        [0, 0, 0]
    """
    steps, states = costs.shape
    transitions = np.broadcast_to(transitions, (steps - 1, states, states))
    came_from = np.zeros((steps, states), int)
    total = costs[0]
    for step in range(1, steps):
        options = total[:, None] + transitions[step - 1]
        came_from[step] = options.argmin(axis=0)
        total = options.min(axis=0) + costs[step]
    path = np.full(steps, total.argmin())
    for step in range(steps - 1, 0, -1):
        path[step - 1] = came_from[step, path[step]]
    return path
