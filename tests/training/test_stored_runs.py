"""Runs that earlier releases began."""

import json
import shutil
from pathlib import Path

import chex
import numpy as np
import pytest

from hpejax import migrations, training
from hpejax.config import load_config
from hpejax.errors import UserError

# A run that release 0.3.1 stopped in its second stage, and the weights with which that release then finished it.
STORED = Path(__file__).parents[1] / "stored_runs/version1"
OVERRIDES = {
    "steps": 20,
    "batch_size": 8,
    "log_every": 2,
    "data.synthetic_clips": 6,
    "model.width": 4,
    "model.pose_blocks": 0,
    "model.rotation_blocks": 0,
}


@pytest.fixture
def run(tmp_path):
    (folder,) = shutil.copytree(STORED / "runs", tmp_path / "runs").iterdir()
    return folder


def test_the_same_command_finishes_a_run_that_0_3_1_stopped(commands, run, tmp_path):
    log_before = (run / "metrics.jsonl").read_text()
    flags = [f"--config.{key}={value}" for key, value in OVERRIDES.items()]
    stderr = commands.succeed("launch", "--config=canonpose:smoke", *flags, cwd=tmp_path)[1]
    assert "Resuming from step 16." in stderr
    assert list(run.parent.iterdir()) == [run]
    assert (run / "metrics.jsonl").read_text().startswith(log_before)
    assert json.loads((run / "config.json").read_text())["format_version"] == migrations.RUN_VERSION
    finished = dict(np.load(run / "model/variables.npz"))
    # The four steps that were left move the weights by 2e-3.
    chex.assert_trees_all_close(finished, dict(np.load(STORED / "finished_variables.npz")), atol=1e-4, rtol=0)


def test_a_run_of_0_1_has_the_later_keys_at_their_defaults(run):
    stored = json.loads((run / "config.json").read_text())
    for key in ("newer_keys", "microbatches", "remat", "shard_state", "tensorboard", "profile"):
        del stored[key]
    for key in ("detections", "true_2d", "morph_subjects", "eval_subjects", "eval_stride"):
        del stored["data"][key]
    del stored["model"]["dtype"]
    (run / "config.json").write_text(json.dumps(stored))
    training.RunFolder(run, load_config("canonpose:smoke", OVERRIDES))
    with pytest.raises(UserError, match=r"data\.true_2d was False, not True"):
        training.RunFolder(run, load_config("canonpose:smoke", OVERRIDES | {"data.true_2d": True}))


def test_a_later_key_names_another_folder_only_once_it_is_changed():
    def workdir(**overrides):
        return training.default_workdir(load_config("canonpose:smoke", overrides))

    assert workdir(microbatches=1, remat=True) == workdir()
    assert workdir(microbatches=2) != workdir()


def test_a_run_of_a_newer_release_asks_for_an_upgrade(run):
    stored = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(stored | {"format_version": migrations.RUN_VERSION + 1}))
    with pytest.raises(UserError, match="Upgrade hpejax"):
        training.RunFolder(run, load_config("canonpose:smoke", OVERRIDES))


def test_data_that_now_reads_otherwise_stops_only_a_finished_run_or_one_of_today(run, caplog):
    folder = training.RunFolder(run, load_config("canonpose:smoke", OVERRIDES))
    (run / "results.json").write_text("{}")
    with pytest.raises(UserError, match="has since changed"), folder.claimed("as it reads now"):
        pass
    (run / "results.json").unlink()
    with folder.claimed("as it reads now"):
        assert "begun by an earlier release" in caplog.text
    with pytest.raises(UserError, match="has since changed"), folder.claimed("changed again"):
        pass
