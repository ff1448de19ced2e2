import json
import shutil
from pathlib import Path

import chex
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
    assert model.method == "toy"
    assert model.spec == {"width": 3}
    assert model.variables["net"]["params"]["w"].tolist() == [0, 1, 2]


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "model.json").write_text(json.dumps({"format_version": store.FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match="Upgrade"):
        store.load(folder)


@pytest.mark.parametrize("version", [0, "2", None])
def test_a_damaged_version_is_named(folder, version):
    (folder / "model.json").write_text(json.dumps({"format_version": version}))
    with pytest.raises(UserError, match=r"model\.json: its `format_version`"):
        store.load(folder)


def test_the_shipped_models_need_no_migration():
    descriptions = list(Path(hpejax.__file__).parent.glob("shipped/*/model.json"))
    assert {json.loads(path.read_text())["format_version"] for path in descriptions} == {store.FORMAT_VERSION}


def test_a_runs_model_has_the_runs_paths_and_a_copy_has_none(tmp_path):
    store.save(store.Model("toy", {}, {}), tmp_path / "run/model")
    (tmp_path / "run/config.json").write_text(json.dumps({"method": "toy", "data": {"smpl": "/licensed/smpl.pkl"}}))
    model = store.load(tmp_path / "run")
    assert model.local_paths["data.smpl"] == "/licensed/smpl.pkl"
    store.save(model, tmp_path / "run/copy")
    assert not store.load(tmp_path / "run/copy").local_paths


def test_version_1s_local_paths_leave_its_spec(tmp_path):
    stored = shutil.copytree(STORED / "version1/maq", tmp_path / "old")
    description = json.loads((stored / "model.json").read_text())
    spec = description["spec"]
    spec["body"] = "/licensed/SMPLX_NEUTRAL.npz"
    spec["backbone"]["weights"] = "/licensed/dinov2"
    spec["test"] |= {"smpl": "/licensed/smpl.pkl", "protocol": ["/licensed/map.pkl", ""]}
    (stored / "model.json").write_text(json.dumps(description))

    model = store.load(stored)
    assert model.spec["body"] == "SMPLX_NEUTRAL.npz"
    assert model.local_paths == {
        "body": "/licensed/SMPLX_NEUTRAL.npz",
        "data.smpl": "/licensed/smpl.pkl",
        "data.smplx_to_smpl": "/licensed/map.pkl",
    }
    store.save(model, tmp_path / "new")
    assert "licensed" not in (tmp_path / "new/model.json").read_text()


def test_version_1_gets_the_keys_that_its_first_releases_lacked(tmp_path):
    stored = shutil.copytree(STORED / "version1/posec3d", tmp_path / "old")
    expected = store.load(stored).spec
    description = json.loads((stored / "model.json").read_text())
    spec = description["spec"]
    del spec["people"], spec["volume"]["stride"], spec["volume"]["whole_image"]
    (stored / "model.json").write_text(json.dumps(description))
    assert store.load(stored).spec == expected
    assert expected["model"]["dtype"] == "float32"


def test_cut_weights_are_named(folder):
    (folder / "variables.npz").write_bytes((folder / "variables.npz").read_bytes()[:100])
    with pytest.raises(UserError, match=r"variables\.npz"):
        store.load(folder)


@pytest.mark.parametrize("stored", sorted(STORED.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_model_of_an_earlier_release_gives_what_it_gave(stored):
    """Tiny networks with random weights, each beside one call's inputs and result in the release that stored it."""
    example = dict(np.load(stored / "example.npz"))
    expected = example.pop("expected")
    result = jax.jit(hpejax.load(stored))(*example.values())
    np.testing.assert_allclose(getattr(result, "pose", result), expected, atol=2e-4)


@pytest.fixture(params=sorted(STORED.glob("version1/*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "model")


def example_of(stored):
    return [array for name, array in np.load(stored / "example.npz").items() if name != "expected"]


def test_a_migrated_model_is_stored_in_todays_version(stored, tmp_path):
    migrated = store.load(stored)
    store.save(migrated, tmp_path / "again")
    assert json.loads((tmp_path / "again/model.json").read_text())["format_version"] == store.FORMAT_VERSION
    again = store.load(tmp_path / "again")
    assert again.spec == migrated.spec
    chex.assert_trees_all_equal(again.variables, migrated.variables)


def test_damaged_weights_are_named(stored):
    arrays = dict(np.load(stored / "variables.npz"))
    name = max(arrays, key=lambda name: arrays[name].size)
    others = {key: array for key, array in arrays.items() if key != name}
    faults = {"is missing": {}, "is not all finite": {name: arrays[name] * np.nan}, "has shape": {name: np.zeros(3)}}
    for fault, changed in faults.items():
        np.savez(stored / "variables.npz", **others, **changed)
        with pytest.raises(UserError, match=f"^{stored}.*{name} {fault}"):
            hpejax.load(stored)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda spec: spec.pop("flips"), "missing.*`flips`"),
        (lambda spec: spec["lifter"].pop("use_confidence"), "missing.*`use_confidence`"),
        (lambda spec: spec["lifter"].update(width=60_000), "has shape"),
        (lambda spec: spec["lifter"].update(width=10**5), "lifter.width"),
        (lambda spec: spec["lifter"].update(block="other"), "lifter.block"),
        (lambda spec: spec["skeleton"]["limbs"].append([0, 99]), "no joint 99.*`limbs`"),
        (lambda spec: spec["skeleton"].update(root=[-1]), "no joint -1.*`root`"),
        (lambda spec: spec["skeleton"]["handedness"][0].pop(), "`handedness`"),
        (lambda spec: spec["skeleton"]["joints"].append("nose"), "nose comes more than once"),
        (lambda spec: spec["lifter"].update(shared_blocks=10**7), "shared_blocks"),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_description_is_named(tmp_path, version, change, fault):
    stored = shutil.copytree(STORED / f"version{version}/canonpose", tmp_path / "model")
    description = json.loads((stored / "model.json").read_text())
    change(description["spec"])
    (stored / "model.json").write_text(json.dumps(description))
    with pytest.raises(UserError, match=f"^{stored}.*{fault}"):
        hpejax.load(stored)


def test_new_variables_act_and_other_changes_are_refused(stored):
    def result():
        found = model(*example_of(stored))
        return np.asarray(getattr(found, "pose", found))

    model = hpejax.load(stored)
    original = model.variables
    before = result()
    model.variables = jax.tree.map(lambda array: 1.2 * array, original)
    assert not np.allclose(result(), before, atol=1e-5)
    model.variables.update(original)
    np.testing.assert_array_equal(result(), before)
    with pytest.raises(UserError, match="do not fit"):
        model.variables = original["params"]
    with pytest.raises(AttributeError):
        model.module = None
    with pytest.raises(ValueError, match="read-only"):
        jax.tree.leaves(model.variables)[0][...] = 0


def test_no_output_replaces_what_predict_reads(stored, tmp_path):
    model = hpejax.load(stored)
    mine = tmp_path / "mine.npz"
    mine.write_text("precious")
    option = {"deeppose": "boxes", "eventhpe": "start", "maq": "body"}.get(store.load(stored).method, "skeleton")
    for output, options in [(mine, {option: str(mine)}), (stored / "variables.npz", {}), (stored / "model.json", {})]:
        before = output.read_bytes()
        with pytest.raises(UserError, match="would write over the input"):
            model.predict([tmp_path / "input"], output, **options)
        assert output.read_bytes() == before
