"""Measures commands and functions."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

_SPINNING_SECONDS = 0.02  # For so long, the threads of the contender before may still hold the cores.


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # Peak resident memory, as Linux counts it.


def run(command: str, *arguments: object) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", f"hpejax.{command}", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"hpejax.{command} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 2**20)


def train(workdir: Path, config: str, **keys: object) -> Path:
    """Prints the run's cost and scores."""
    cost = run("launch", f"--config={config}", f"--workdir={workdir}", *(f"--config.{k}={v}" for k, v in keys.items()))
    waits = [json.loads(line)["input_wait"] for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    print(f"{workdir.name}: {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB, {mean(waits):.1%} waiting for input")
    print_scores(json.loads((workdir / "results.json").read_text()))
    return workdir


def print_scores(scores: Mapping[str, float]) -> None:
    """Each with its baseline in brackets."""
    baselines = {key: f" ({scores[f'baseline_{key}']:.4g})" for key in scores if f"baseline_{key}" in scores}
    shown = (f"{key} {x:.4g}{baselines.get(key, '')}" for key, x in scores.items() if not key.startswith("baseline_"))
    print(" ", ", ".join(shown), flush=True)


def race(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each one's median seconds, after a warm-up. They take turns, so that a passing load slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            warm = time.perf_counter() + _SPINNING_SECONDS
            while time.perf_counter() < warm:
                call()
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: median(seconds) for name, seconds in times.items()}
