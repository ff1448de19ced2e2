"""Data sets that outgrow their share of the memory."""

import numpy as np

from hpejax import datasets
from hpejax.datasets import spilling


def test_keypoints_past_the_memory_budget_come_from_the_disk(action_sets, monkeypatch):
    in_memory = datasets.ClipReader().read(action_sets / "k400.pkl")
    monkeypatch.setattr(spilling, "MAX_BYTES_IN_MEMORY", in_memory[0].keypoints.nbytes)
    monkeypatch.setattr(spilling, "_SLAB_BYTES", 2 * in_memory[0].keypoints.nbytes)
    spilled = datasets.ClipReader().read(action_sets / "k400.pkl")
    assert sum(clip.keypoints.flags.writeable for clip in spilled) == 1
    np.testing.assert_array_equal(*([clip.keypoints for clip in clips] for clips in (in_memory, spilled)))
