"""The commands, as real processes."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import hpejax

ROOT = Path(__file__).parent.parent
SMOKE = "--config=configs/canonpose.py:smoke"


def log_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def run(commands, tmp_path_factory):
    """A smoke run from outside the checkout, with no --workdir."""
    elsewhere = tmp_path_factory.mktemp("répertoire with spaces")
    stdout, stderr = commands.succeed("launch", SMOKE, cwd=elsewhere)
    assert "synthetic" in stderr
    assert "baseline" in stdout
    (folder,) = (elsewhere / "runs").iterdir()
    return folder


def test_a_run_ends_with_scores_and_pictures(run):
    results = json.loads((run / "results.json").read_text())
    assert results["fused_pa_mpjpe"] < results["pa_mpjpe"] < results["baseline_pa_mpjpe"]
    assert {path.name for path in run.glob("*.png")} == {"loss.png", "poses.png", "cps.png", "canonical.png"}


def test_a_run_that_is_interrupted_equals_an_unbroken_one(commands, run, tmp_path):
    log = tmp_path / "metrics.jsonl"
    process = commands.start("launch", SMOKE, f"--workdir={tmp_path}")
    while process.poll() is None and not (log.exists() and "refilm" in log.read_text()):
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    stderr = commands.finish(process)[1]
    assert process.returncode == 130, stderr
    assert "Saved at step" in stderr
    assert "Resuming" in commands.succeed("launch", SMOKE, f"--workdir={tmp_path}")[1]
    assert [row["loss"] for row in log_of(tmp_path)] == [row["loss"] for row in log_of(run)]
    for name in ("model/variables.npz", "results.json"):
        assert (tmp_path / name).read_bytes() == (run / name).read_bytes(), name


def test_two_processes_of_two_devices_score_as_one_does(commands, run, people, tmp_path):
    people.select(slice(37)).save(tmp_path / "people.npz")
    flags = [f"--model={run}", f"--data={tmp_path}/people.npz", "--nofuse"]
    script = [ROOT / "launch/local.sh", "--devices=2", f"--python={sys.executable}", "--evaluate", "--", *flags]
    job = subprocess.run(script, capture_output=True, text=True, timeout=300)
    assert not job.returncode, job.stderr
    alone = hpejax.load(run).evaluate(f"{tmp_path}/people.npz", fuse=False).scores
    assert json.loads(job.stdout) == pytest.approx(alone | {"views_scored": 37 * 4}, rel=1e-4)


def test_an_exported_lifter_runs_without_hpejax_at_any_batch_size(commands, lifter, people, tmp_path):
    pytest.importorskip("flatbuffers")
    assert "keypoints (batch, 17, 3)" in commands.succeed("export", "--model=lifter", f"--output={tmp_path}/lifter")[0]
    program = jax.export.deserialize(bytearray((tmp_path / "lifter").read_bytes()))
    keypoints = people.with_skeleton(lifter.skeleton).keypoints[:5, 0]
    for rows in (1, 5):
        np.testing.assert_allclose(program.call(keypoints[:rows])["pose"], lifter(keypoints).pose[:rows], atol=1e-4)


def test_evaluate_agrees_with_an_outside_scoring_of_predict(commands, run, people, tmp_path):
    people.save(tmp_path / "people.npz")
    scores = json.loads(commands.succeed("evaluate", f"--model={run}", f"--data={tmp_path}/people.npz", "--nofuse")[0])
    commands.succeed(
        "predict", f"--model={run}/model", f"--input={tmp_path}/people.npz", f"--output={tmp_path}/3d.npz", "--nofuse"
    )
    output = np.load(tmp_path / "3d.npz")
    assert output["joint_names"].tolist() == list(people.skeleton.joints)
    np.testing.assert_allclose(output["canonical"] @ output["rotations"].mT, output["joints_3d"], atol=0.1)
    predicted = output["joints_3d"]
    truth = people.joints_3d - people.joints_3d[:, :, :1]
    scale = np.sum(predicted * truth, axis=(2, 3), keepdims=True) / np.sum(predicted**2, axis=(2, 3), keepdims=True)
    assert scores["n_mpjpe"] == pytest.approx(np.linalg.norm(scale * predicted - truth, axis=-1).mean(), rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["launch"], "--workdir"),
        (["launch", SMOKE], "--config.loss.view=mixing"),
        (["evaluate"], "--data"),
        (["predict"], "--height"),
    ],
)
def test_help(commands, arguments, expected):
    assert expected in commands.succeed(*arguments, "--help")[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["launch"], "--config is required"),
        (["launch", "--config", "canonpose", "--config.step", "3"], "Did you mean steps"),
        (["launch", SMOKE, "--workdri=x"], "workdir"),
        (["launch", SMOKE, "--config.data.train=nothing.npz"], "nothing.npz: no such file"),
        (["launch", SMOKE, "--processes=2"], "Give all of --coordinator"),
        (["evaluate", "--model=nothing", "--data=x"], "nothing: no model"),
        (["predict", "--model=lifter", "--input=a.npz", "--output=./a.npz"], "would write over"),
        (["predict", "--model=lifter", "--input=a", "--output=b.npz", "--fps=3", "--fps=6"], "--fps is given 2 times"),
        (["predict", "--model=lifter", "--input=a.npz", "--output=b.xlsx"], ".npz, .csv, .trc, .bvh, .gif"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(commands, tmp_path, arguments, cause):
    assert cause in commands.fail(*arguments, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_buckets_listings_are_never_remembered():
    pytest.importorskip("gcsfs")
    check = """
import sys
from absl import flags
from hpejax import cli
flags.DEFINE_string("path", None, "")
cli.run(lambda: print(sys.modules["fsspec"].config.conf), "", required=[])
"""
    # Naming a bucket only imports its library here. Nothing is opened.
    job = subprocess.run([sys.executable, "-c", check, "--path=gs://bucket"], capture_output=True, text=True)
    assert "'use_listings_cache': ''" in job.stdout
