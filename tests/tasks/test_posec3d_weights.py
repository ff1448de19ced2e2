"""The published networks, and their checkpoints."""

import json
import math
import os
import zlib

import jax
import numpy as np
import pytest

import hpejax
from hpejax.config import load_config
from hpejax.errors import UserError
from hpejax.formats.weights.pytorch import read_state_dict
from hpejax.tasks.posec3d import importer
from hpejax.tasks.posec3d.networks import Stream

NETWORKS = {
    "slowonly_r50_ntu60": ("paper", "joints"),
    "slowonly_r50_346_k400": ("paper", "joints"),
    "slowonly_r50_ucf101": ("paper", "joints"),
    "c3d_light_ntu60": ("paper", "joints"),
    "x3d_shallow_ntu60": ("paper", "joints"),
    "pose_only_ntu60": ("paper_rgbpose", "joints"),
    "rgb_only_ntu60": ("paper_rgbpose", "rgb"),
    "rgbpose_conv3d_ntu60": ("paper_rgbpose", "rgbpose"),
}


@pytest.fixture(scope="module")
def reference(data):
    return data / "posec3d_reference"


def noise(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)


def weight(name, shape):
    """The reference's weights follow from their names."""
    if len(shape) > 1:
        return noise(name, shape) * math.sqrt(6 / math.prod(shape[1:]))
    rules = {"running_var": (1, 0.5), "conv3.bn.weight": (0.3, 0.1), ".weight": (1, 0.2), "": (0, 0.1)}
    center, amplitude = next(rule for ending, rule in rules.items() if name.endswith(ending))
    return center + amplitude * noise(name, shape)


def assert_logits_match(module, variables, reference, name):
    oracle = np.load(reference / "network_reference.npz")
    keys = sorted(key for key in oracle if key.startswith(f"{name}/input"))
    inputs = [np.moveaxis((noise(f"input{i}", oracle[key]) + 1) / 2, 1, -1).astype("f") for i, key in enumerate(keys)]
    with jax.default_matmul_precision("highest"):
        logits = jax.tree.leaves(jax.jit(module.apply)(variables, *inputs))
    for found, suffix in zip(logits, ["_rgb", "_pose"] if len(inputs) > 1 else [""], strict=True):
        np.testing.assert_allclose(found.ravel(), oracle[f"{name}/logits{suffix}"].ravel(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_has_pyskls_parameters_and_logits(reference, name):
    variant, stream = NETWORKS[name]
    layout = json.loads((reference / f"state_dicts/{name}.json").read_text())
    tensors = {key: np.float32(weight(key, shape)) for key, shape in layout["state_dict"].items()}
    model = importer.from_state_dicts(load_config(f"posec3d:{variant}", {"streams": stream}), {name: tensors})
    assert sum(leaf.size for leaf in jax.tree.leaves(model.variables[stream]["params"])) == layout["params"]
    assert_logits_match(Stream.from_spec(model.spec, stream).module, model.variables[stream], reference, name)


def test_convert_stores_a_model_and_never_writes_over_one(commands, reference, tmp_path):
    pytest.importorskip("torch")
    arguments = ("convert", "--config=configs/posec3d.py:paper", f"--output={tmp_path}/model")
    commands.succeed(*arguments, f"--weights={reference}/x3d_shallow_synthetic.pth")
    model = hpejax.load(tmp_path / "model")
    assert_logits_match(model.module, model.variables, reference, "x3d_shallow_ntu60")
    assert "exists already" in commands.fail(*arguments, "--weights=other.pth")


def test_weights_for_another_config_are_refused(reference):
    pytest.importorskip("torch")
    legacy = str(reference / "x3d_shallow_synthetic_legacy.pth")
    assert importer.import_weights(load_config("posec3d:paper"), [legacy]).spec.model.backbone == "x3d"
    with pytest.raises(UserError, match=r"does not fit.*:paper"):
        importer.import_weights(load_config("posec3d:smoke"), [legacy])
    with pytest.raises(UserError, match="streams=limbs"):
        importer.import_weights(load_config("posec3d:paper"), ["limb.pth"])


def test_a_checkpoint_runs_no_code_and_its_logs_are_passed_over(tmp_path):
    torch = pytest.importorskip("torch")

    class Call:
        def __init__(self, function, *arguments):
            self.reduced = function, arguments

        def __reduce__(self):
            return self.reduced

    marker = tmp_path / "ran"
    logs = {"history": np.arange(3.0), "hook": Call(open, str(marker), "w")}
    torch.save({"state_dict": {"module.w": torch.ones(2)}, "message_hub": logs}, tmp_path / "logs.pth")
    assert read_state_dict(tmp_path / "logs.pth")["w"].tolist() == [1, 1]
    torch.save(Call(os.mkdir, str(marker)), tmp_path / "call.pth")
    with pytest.raises(UserError, match=r"call\.pth"):
        read_state_dict(tmp_path / "call.pth")
    assert not marker.exists()
