"""Holds every method's training on the accelerator to the CPU's, in float32 and bfloat16, and times its steps.

python -m benchmarks.gpu

It exits with 1 if they disagree. Without an accelerator it compares the CPU with itself.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from absl import app

from benchmarks.running import race
from benchmarks.steps import LITTLE_DATA, Stepper, trials
from hpejax.runtime.devices import Mesh

_STEPS = 3  # The later ones also test the gradient and the optimiser.
_TOLERANCES = {"float32": 0.01, "bfloat16": 0.05}  # An accelerator's float32 products have fewer digits by default.
_ALIKE = ("stage3", "limbs")  # These stages repeat earlier ones.


def steppers_of(method: str, dtype: str, mesh: Mesh) -> dict[str, Stepper]:
    stages = (trial for trial in trials(method, **{"model.dtype": dtype}) if not trial.name.endswith(_ALIKE))
    return {trial.name: Stepper(trial.on(mesh)) for trial in stages}


def main(_: list[str]) -> None:
    started = time.perf_counter()
    cpu = Mesh(jax.devices("cpu")[:1])
    device = Mesh(jax.devices()[:1])
    # Nearly all the time is compilation, so everything compiles at once. Only the timing is done in turn.
    kinds = {dtype: (dtype, device) for dtype in _TOLERANCES}
    if jax.default_backend() != "cpu":
        kinds["cpu"] = ("float32", cpu)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {
            (method, kind): pool.submit(steppers_of, method, *kinds[kind]) for method in LITTLE_DATA for kind in kinds
        }
    steppers = {(name, kind): stepper for (_, kind), job in jobs.items() for name, stepper in job.result().items()}

    losses = {key: np.array([stepper() for _ in range(_STEPS)]) for key, stepper in steppers.items()}
    print(f"On {device}\nstage | dtype | largest relative difference from the CPU's float32 losses | ms a step")
    agree = True
    for name, dtype in (key for key in steppers if key[1] != "cpu"):
        expected = losses.get((name, "cpu"), losses[name, "float32"])
        difference = np.abs(losses[name, dtype] - expected).max() / np.abs(expected).max()
        agree &= bool(difference < _TOLERANCES[dtype])
        seconds = race({name: steppers[name, dtype]}, 5)[name]
        print(name, dtype, f"{difference:.1e}", f"{1000 * seconds:.1f}", sep=" | ", flush=True)
    print(f"{'They agree' if agree else 'They DISAGREE'}, after {time.perf_counter() - started:.0f} s.")
    sys.exit(not agree)


if __name__ == "__main__":
    app.run(main)
