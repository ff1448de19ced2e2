"""Trains each method on several topologies of CPU devices, and kills a run twenty times. It exits with 1 on a fault.

python -m benchmarks.topologies [--only=canonpose,kills]
"""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from absl import app, flags

from benchmarks.steps import LITTLE_DATA
from hpejax.training.logs import PACE_KEYS

_ONLY = flags.DEFINE_list("only", [*LITTLE_DATA, "kills"], "The parts to run.")

_LOCAL = Path(__file__).parent.parent / "launch" / "local.sh"
_TOLERANCE, _KILLS = 1e-3, 20
# Processes, devices of each, and switches that must not matter.
_TOPOLOGIES = {"1": (1, 1, {}), "8": (1, 8, {}), "2x2": (2, 2, {"shard_state": True, "remat": True})}


def start(workdir: Path, config: str, processes: int, devices: int, keys: dict[str, object]) -> subprocess.Popen:
    command = [sys.executable, "-m", "hpejax.launch"]
    if processes > 1:
        command = [str(_LOCAL), f"--processes={processes}", f"--devices={devices}", f"--python={sys.executable}", "--"]
    command += [f"--config={config}", f"--workdir={workdir}", *(f"--config.{key}={x}" for key, x in keys.items())]
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "JAX_LOG_COMPILES": "1"}
    settings["JAX_COMPILATION_CACHE_DIR"] = str(workdir.with_name("compiled"))
    with workdir.with_suffix(".log").open("w") as log:
        return subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)


def finish(workdir: Path, job: subprocess.Popen) -> tuple[list[dict], dict[str, float]]:
    """The log without its timings, and the scores."""
    assert not job.wait(), workdir.with_suffix(".log").read_text()[-3000:]
    rows = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    rows = [{key: value for key, value in row.items() if key not in PACE_KEYS} for row in rows]
    return rows, json.loads((workdir / "results.json").read_text())


def compare_topologies(method: str, folder: Path) -> None:
    keys, runs = LITTLE_DATA[method] | {"steps": 6, "batch_size": 8, "log_every": 1}, {}
    for name, (processes, devices, switches) in _TOPOLOGIES.items():
        workdir = folder / f"{method}-{name}"
        job = start(workdir, f"{method}:smoke", processes, devices, keys | switches)
        rows, scores = runs[name] = finish(workdir, job)
        compilations = len(re.findall(r"(?m)^W\d.*Compiling jit\(step\)", workdir.with_suffix(".log").read_text()))
        assert compilations == processes * len({row["stage"] for row in rows}), compilations
        losses = [np.array([row["loss"] for row in run[0]]) for run in (runs[name], runs["1"])]
        difference = np.abs(losses[0] / losses[1] - 1).max()
        worst = max(abs(scores[key] - x) / max(abs(x), 1) for key, x in runs["1"][1].items())
        print(f"{method} on {name}: losses differ by {difference:.0e}, scores by {worst:.0e}", flush=True)
        assert difference < _TOLERANCE
        assert all(scores[key] == x for key, x in runs["1"][1].items() if key.endswith("_scored"))


def survive_kills(folder: Path) -> None:
    """Every other kill waits for a save to begin. Each hits both of two processes, in a random order."""
    keys = LITTLE_DATA["canonpose"] | {"steps": 800, "checkpoint_every": 10, "log_every": 5}
    workdir, chance, in_saves, reached = folder / "killed", random.Random(0), 0, 0
    unbroken = finish(folder / "unbroken", start(folder / "unbroken", "canonpose:smoke", 2, 1, keys))
    for kill in range(_KILLS):
        job, log = start(workdir, "canonpose:smoke", 2, 1, keys), workdir / "metrics.jsonl"
        target = reached + chance.randint(5, 25)
        while not (log.exists() and f'"step": {target // 5 * 5 + 5},' in log.read_text()):
            assert job.poll() is None, workdir.with_suffix(".log").read_text()[-3000:]
            time.sleep(0.002)
        while kill % 2 and not any(workdir.glob("checkpoints/*/*tmp*")):
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.05 if kill % 2 else 0.4))
        for process in chance.sample(psutil.Process(job.pid).children(), 2):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        job.wait()
        in_saves += any(workdir.glob("checkpoints/*/*tmp*"))
        resumed = re.search(r"Resuming from step (\d+)", workdir.with_suffix(".log").read_text())
        assert not resumed or reached - int(resumed[1]) <= keys["checkpoint_every"]
        reached = json.loads(log.read_text().split("\n")[-2])["step"]
    assert finish(workdir, start(workdir, "canonpose:smoke", 2, 1, keys)) == unbroken
    assert len({(folder / run / "model/variables.npz").read_bytes() for run in ("killed", "unbroken")}) == 1
    print(f"{_KILLS} kills, {in_saves} of them inside a save: the log, scores and weights equal the unbroken run's")


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part in _ONLY.value:
            survive_kills(Path(folder)) if part == "kills" else compare_topologies(part, Path(folder))


if __name__ == "__main__":
    app.run(main)
