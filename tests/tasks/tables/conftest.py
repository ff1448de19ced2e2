"""The variants that rerun the papers' tables, shrunk to run on miniature data sets."""

import pickle

import jax
import numpy as np
import pytest
import scipy.sparse

from hpejax import methods, store
from hpejax.config import load_config

# The published sizes take minutes to compile. The benchmarks step those.
SMALL = {
    "canonpose": {"model.width": 8, "morph.width": 8, "model.pose_blocks": 0, "model.rotation_blocks": 0},
    "posec3d": {"model.width": 0.06, "model.blocks": "1", "volume.frames": 2, "volume.test_samples": 1}
    | {"volume.size": 8, "volume.test_size": 8},
    "eventhpe": {"flow.width": 0.0625, "flow.decoders": 1, "events.steps": 2}
    | {"shape.width": 0.03, "shape.blocks": "1", "shape.hidden": 8},
    "deeppose": {"crop.size": 60, "cascade.size": 60, "cascade.stages": 2, "backbone.width": 0.02, "model.hidden": "4"},
    "maq": {"video.size": "28,28", "video.frames": 3, "backbone.weights": "", "backbone.width": 1 / 48}
    | {"backbone.blocks": "1", "model.queries": 2, "model.width": 8, "model.heads": 1, "model.layers": "1,1"}
    | {"threshold": 0.0},
}


@pytest.fixture
def smpl_maps(tmp_path, licensed):
    """The two open bodies share a mesh, so the map is the identity: sparse and twice as wide, as its authors' is."""
    matrix = scipy.sparse.csr_matrix(np.eye(1200, 2400))
    (tmp_path / "map.pkl").write_bytes(pickle.dumps({"mtx": matrix}))
    np.save(tmp_path / "regressor.npy", np.load(licensed / "SMPL_MALE.npz")["J_regressor"][:17])
    return f"{tmp_path}/map.pkl", f"{tmp_path}/regressor.npy"


def _miniature(name, fixture):
    """The keys that a user of this variant gives."""
    method, variant = name.split(":")
    if method == "canonpose":
        root = fixture("pose_sets").root
        return {"data.train": root / variant, "data.detections": root / "detections"}
    if method == "posec3d":
        keys = {"data.train": fixture("action_sets") / ("k400.pkl" if variant == "kinetics400" else "all.pkl")}
        if variant in ("ucf101", "hmdb51"):
            start = methods.make_task(_configured("posec3d:kinetics400", fixture))
            keys["init_from"] = fixture("tmp_path") / "kinetics"
            store.save(start.initialize(jax.random.key(0)), keys["init_from"])
        return keys
    if method == "eventhpe":
        root = fixture("mmhpsd_folders")[0]
        start = {"data.start_body": root / "smpl.npz"} if "_" in variant else {}
        return {"data.train": root / "a", "body": root / "smpl.npz"} | start
    if method == "deeppose":
        root = fixture("photo_sets")
        return {"data.train": f"{root}/lsp,{root}/lspet" if variant == "lsp" else root / "flic"}
    keys = {"data.train": fixture("bedlam")[0], "body": fixture("licensed") / "SMPLX_NEUTRAL.npz"}
    if variant != "bedlam":
        keys |= {"data.train": f"{fixture('threedpw')[0]},{keys['data.train']}", "data.smpl": fixture("licensed")}
    if variant == "3dpw":
        keys["data.smplx_to_smpl"], keys["data.joint_regressor"] = fixture("smpl_maps")
    return keys | ({"data.eval": fixture("dyna3dpw")} if variant == "dyna3dpw" else {})


def _configured(name, fixture, **more):
    given = {key: str(value) for key, value in (_miniature(name, fixture) | more).items()}
    return load_config(name, SMALL[name.partition(":")[0]] | {"steps": 2, "batch_size": 2} | given)


@pytest.fixture
def miniature(request):
    """Gives the keys that point a variant to its miniature data set."""
    return lambda name: _miniature(name, request.getfixturevalue)


@pytest.fixture
def configured(request):
    """Gives a variant's config on its miniature, with tiny networks and any further keys."""
    return lambda name, **more: _configured(name, request.getfixturevalue, **more)
