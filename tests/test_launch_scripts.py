"""The scripts in launch/, with stand-ins for the tools that they call."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parent.parent / "launch"
AWKWARD = ["--config=canonpose", '--workdir=l\'été "a b" $(touch made) `touch made`; * \\ & ~', "--config.data.eval="]
OPTIONS = {"local": ["--processes=1"], "slurm": ["--nodes=2"], "tpu_pod": ["--tpu=pod", "--zone=here"]}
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
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    return lambda *command: subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", OPTIONS)
def test_flags_arrive_as_they_were_typed_and_a_dry_run_shows_how(call, tmp_path, name):
    script = [LAUNCH / f"{name}.sh", *OPTIONS[name], "--python=python", *["--port=1"] * (name == "local")]
    shown = call(*script, "--dry_run", "--", *AWKWARD).stdout
    for output in (call(*script, "--", *AWKWARD).stdout, call(*shlex.split(shown)).stdout):
        arguments = json.loads(output)
        assert arguments[:2] + arguments[-3:] == ["-m", "hpejax.launch", *AWKWARD]
        assert ("--detect_cluster" in arguments) == (name != "local")
    assert not (tmp_path / "made").exists()
    assert "come after --" in call(*script, *AWKWARD).stderr
