"""The tracker, with a stand-in for the network that gives each window's people to other queries."""

import itertools
import tracemalloc

import numpy as np
import pytest

from hpejax.tasks.maq.networks import Candidates
from hpejax.tasks.maq.tracking import track, windows

FPS = 8
LENGTH = 6
QUERIES = 7
FIGURE = np.random.default_rng(0).uniform((-8, -20), (8, 20), (55, 2))


def detector(copies=1):
    """A frame is a list of each person's x, or NaN where they are hidden. `shape` says who it really is."""
    random = np.random.default_rng(1)

    def detect(window):
        people = np.tile(np.arange(len(window[0][0])), copies)
        queries = random.permutation(QUERIES)[: len(people)]
        x = np.full((LENGTH, QUERIES), 500.0)
        shape = np.zeros((LENGTH, QUERIES, 10))
        x[:, queries] = np.array([frame[0] for frame in window])[:, people]
        shape[:, queries] = people[:, None]
        middle = np.stack([np.nan_to_num(x) + random.normal(0, 0.5, x.shape), np.zeros(x.shape)], axis=-1)
        confidence = np.tile(np.where(np.isin(np.arange(QUERIES), queries), 0.9, 0.1), (LENGTH, 1))
        boxes = np.tile(middle, 2) + np.array([-8, -20, 8, 20])
        unused = np.zeros(x.shape)
        keypoints = middle[:, :, None] + FIGURE
        return Candidates(confidence, np.isfinite(x), boxes, keypoints, unused, unused, shape, unused, unused)

    return detect


def identities(*paths, copies=1):
    """The pairs of true and given numbers, after checking that each visible person has one row in each frame."""
    places = np.stack(paths, axis=1)
    seen = track(([row] for row in places), detector(copies), LENGTH, FPS, 0.4)
    true = seen.found.shape[:, 0].astype(int)
    assert sorted(zip(seen.frame, true, strict=True)) == list(map(tuple, np.argwhere(np.isfinite(places))))
    return set(zip(true.tolist(), seen.person.tolist(), strict=True))


def hidden(path, start, end):
    return np.where((np.arange(len(path)) >= start) & (np.arange(len(path)) < end), np.nan, path)


@pytest.mark.parametrize(("count", "length"), list(itertools.product([1, 3, 6, 7, 10, 11, 23], [3, 6, 8])))
def test_windows_cover_every_frame_and_overlap(count, length):
    found = list(windows(range(count), length))
    assert all(window == list(range(start, min(start + length, count))) for start, window in found)
    assert all(len(set(one) & set(other)) >= 2 for (_, one), (_, other) in itertools.pairwise(found))
    assert found[0][0] == 0
    assert found[-1][1][-1] == count - 1


@pytest.mark.parametrize("copies", [1, 2])
def test_people_who_cross_keep_their_numbers_and_duplicates_go(copies):
    pairs = identities(5.0 * np.arange(41), 200 - 5.0 * np.arange(41), np.full(41, 300.0), copies=copies)
    assert len(pairs) == len({given for _, given in pairs}) == 3


def test_somebody_who_passes_behind_another_is_the_same_afterwards():
    assert len(identities(hidden(5.0 * np.arange(40), 15, 25), np.full(40, 100.0))) == 2


def test_a_newcomer_does_not_inherit_a_number():
    leaving = np.zeros(60)
    elsewhere = np.full(60, 200.0)
    much_later = np.zeros(60)
    pairs = identities(hidden(leaving, 10, 60), hidden(elsewhere, 0, 12), hidden(much_later, 0, 45))
    assert pairs == {(0, 0), (1, 1), (2, 2)}


def test_a_video_with_nobody():
    assert identities(np.full(9, np.nan)) == set()


def test_frames_are_let_go():
    tracemalloc.start()
    track(([np.zeros(1), bytes(10**6)] for _ in range(200)), detector(), LENGTH, FPS, 0.4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
