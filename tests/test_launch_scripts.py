"""The scripts in launch/, with stand-ins for the tools that they call."""

import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parent.parent / "launch"
AWKWARD = ["--config=canonpose", '--workdir=l\'été "a b" $(touch made) `touch made`; * \\ & ~', "--config.data.eval="]
OPTIONS = {"local": ["--processes=1", "--port=1"], "slurm": ["--nodes=2"], "tpu_pod": ["--tpu=pod", "--zone=here"]}
TOOLS = {
    "python": f'exec "{sys.executable}" -c "import json, sys; print(json.dumps(sys.argv[1:]))" "$@"',
    "sbatch": 'for last; do :; done; exec sh -c "${last#--wrap=}"',
    "srun": 'shift 2; exec "$@"',
    "gcloud": 'for last; do :; done; exec sh -c "${last#--command=}"',
}


@pytest.fixture
def call(tmp_path):
    for name, body in TOOLS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    return lambda *command: subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", OPTIONS)
def test_flags_arrive_as_they_were_typed_and_a_dry_run_shows_how(call, tmp_path, name):
    script = [LAUNCH / f"{name}.sh", *OPTIONS[name], "--python=python"]
    shown = call(*script, "--dry_run", "--", *AWKWARD).stdout
    for output in (call(*script, "--", *AWKWARD).stdout, call(*shlex.split(shown)).stdout):
        arguments = json.loads(output)
        assert arguments[:2] + arguments[-3:] == ["-m", "hpejax.launch", *AWKWARD]
        assert ("--detect_cluster" in arguments) == (name != "local")
    assert not (tmp_path / "made").exists()
    assert "come after --" in call(*script, *AWKWARD).stderr


POD = [LAUNCH / "tpu_pod.sh", *OPTIONS["tpu_pod"]]
# As gcloud does: a command that ends with 255, or dies of a signal, is sent again. The first connection drops.
RETRYING = """for last; do :; done
test -e dropped || { touch dropped; timeout 1 sh -c "${last#--command=}"; }
for try in 1 2 3; do sh -c "${last#--command=}"; status=$?; test $status -ne 255 && exit $status; done"""


def stand_in(folder, name, body):
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize(("ending", "status"), [("kill -KILL $$", 137), ("exit 255", 1), ("exit 0", 0)])
def test_a_pod_job_starts_once_whatever_gcloud_retries(call, tmp_path, ending, status):
    stand_in(tmp_path, "gcloud", RETRYING)
    stand_in(tmp_path, "python3", f"echo start >>starts; sleep 1.3; echo last words; {ending}")
    job = call(*POD, "--", "--config=canonpose")
    assert job.returncode == status
    assert "last words" in job.stdout
    assert (tmp_path / "starts").read_text() == "start\n"


def test_a_second_pod_job_is_refused_and_the_first_can_be_stopped(call, tmp_path):
    stand_in(tmp_path, "python3", "echo start >>starts; exec sleep 30")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(call, *POD, "--", "--config=canonpose")
        while not (tmp_path / "starts").exists() and not first.done():
            time.sleep(0.02)
        assert "running on this worker already" in call(*POD, "--", "--config=canonpose").stderr
        assert call(*POD, "--stop").returncode == 0
        assert first.result().returncode == 143
    assert (tmp_path / "starts").read_text() == "start\n"
    assert "No job is running" in call(*POD, "--stop").stdout


def test_installing_on_a_pod_makes_a_newer_python_and_jobs_use_it(call, tmp_path):
    stand_in(tmp_path, "git", "")
    stand_in(tmp_path, "gcloud", f'test "$4" = scp && exit; echo "$@" >>gcloud.log; {TOOLS["gcloud"]}')
    stand_in(tmp_path, "new", 'echo "new python $*"')
    stand_in(tmp_path, "uv", 'test "$4" = 3.12 && mkdir -p $5/bin && cp new $5/bin/python && cp new $5/bin/python3')
    stand_in(tmp_path, "python3", "mkdir -p $7/bin && cp uv $7/bin")
    lines = call(*POD, "--install", "--gcloud=--internal-ip", "--", "--config=x").stdout.splitlines()
    assert lines[0].startswith("new python -m pip install jax[tpu] ./hpejax.tar.gz")
    assert lines[1] == "new python -m hpejax.launch --detect_cluster --config=x"
    assert "--internal-ip" in (tmp_path / "gcloud.log").read_text()
