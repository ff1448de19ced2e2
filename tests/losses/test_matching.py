import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from hpejax import losses


@pytest.mark.parametrize(("queries", "targets"), [(1, 1), (6, 6), (30, 7), (3, 8)])
@pytest.mark.parametrize("kind", ["real", "ties", "equal", "tiny", "some huge"])
def test_total_cost_matches_scipy(random, queries, targets, kind):
    cost = random.normal(size=(100, queries, targets)).astype(np.float32)
    huge = np.where(cost > 1, 1e9, cost)
    cost = {"real": cost, "ties": cost.round(), "equal": 0 * cost + 3, "tiny": 1e-20 * cost, "some huge": huge}[kind]
    present = random.random((100, targets)) < random.random((100, 1))
    matches = np.asarray(losses.bipartite_match(np.where(present[:, None], cost, np.nan), present))
    for matrix, wanted, match in zip(cost.astype(float), present, matches, strict=True):
        matched = np.flatnonzero(match >= 0)
        assert wanted[matched].all()
        assert len(set(match[matched])) == len(matched) == min(wanted.sum(), queries)
        best = matrix[:, wanted][linear_sum_assignment(matrix[:, wanted])].sum()
        assert matrix[match[matched], matched].sum() == pytest.approx(best, rel=1e-4, abs=0)


def test_costs_that_are_not_finite_are_avoided_and_never_hang():
    cost = np.array([[np.nan, 5], [9, np.inf], [np.nan, 6]])
    assert losses.bipartite_match(cost, np.ones(2, bool)).tolist() == [1, 0]
    for value in (np.nan, np.inf, -np.inf):
        assert sorted(losses.bipartite_match(np.full((3, 3), value), np.ones(3, bool)).tolist()) == [0, 1, 2]


def test_no_targets_and_no_queries():
    assert losses.bipartite_match(np.zeros((4, 0)), np.zeros(0, bool)).shape == (0,)
    assert losses.bipartite_match(np.zeros((0, 2)), np.ones(2, bool)).tolist() == [-1, -1]
