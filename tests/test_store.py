import json
from pathlib import Path

import jax
import numpy as np
import pytest

import hpejax
from hpejax import store
from hpejax.errors import UserError

STORED = Path(__file__).with_name("stored_models")


@pytest.fixture
def folder(tmp_path):
    store.save(store.Model("toy", {"width": 3}, {"net": {"params": {"w": np.arange(3.0)}}}), tmp_path)
    return tmp_path


def test_a_model_comes_back_whole(folder):
    model = store.load(folder)
    assert (model.method, model.spec, model.variables["net"]["params"]["w"].tolist()) == (
        "toy",
        {"width": 3},
        [0, 1, 2],
    )


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "model.json").write_text(json.dumps({"format_version": store.FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match="Upgrade"):
        store.load(folder)


def test_cut_weights_are_named(folder):
    (folder / "variables.npz").write_bytes((folder / "variables.npz").read_bytes()[:100])
    with pytest.raises(UserError, match=r"variables\.npz"):
        store.load(folder)


@pytest.mark.parametrize("stored", sorted(STORED.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_model_of_an_earlier_release_gives_what_it_gave(stored):
    """Tiny networks with random weights, each beside one call's inputs and result in the release that stored it."""
    example = dict(np.load(stored / "example.npz"))
    expected, result = example.pop("expected"), jax.jit(hpejax.load(stored))(*example.values())
    np.testing.assert_allclose(getattr(result, "pose", result), expected, atol=2e-4)
