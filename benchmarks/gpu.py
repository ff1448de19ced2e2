"""Holds every method's training on the accelerator to the CPU's, in float32 and bfloat16, and times its steps.

python -m benchmarks.gpu

It exits with 1 if they disagree. Without an accelerator it compares the CPU with itself.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from absl import app

from benchmarks.running import race
from benchmarks.steps import LITTLE_DATA, Stepper, trials
from hpejax.devices import Mesh

_STEPS = 3  # The later ones also test the gradient and the optimiser.
_TOLERANCES = {"float32": 0.01, "bfloat16": 0.05}  # An accelerator's float32 products have fewer digits by default.
_ALIKE = ("stage3", "limbs")  # These stages repeat earlier ones.


def main(_: list[str]) -> None:
    started, cpu, device = time.perf_counter(), Mesh(jax.devices("cpu")[:1]), Mesh(jax.devices()[:1])
    with ThreadPoolExecutor(8) as compilers:
        steppers = {}
        for method in LITTLE_DATA:
            for dtype in _TOLERANCES:
                for trial in (x for x in trials(method, **{"model.dtype": dtype}) if not x.name.endswith(_ALIKE)):
                    steppers[trial.name, dtype] = compilers.submit(Stepper, trial.on(device))
                    if dtype == "float32" and jax.default_backend() != "cpu":
                        steppers[trial.name, "cpu"] = compilers.submit(Stepper, trial.on(cpu))

    losses = {key: np.array([stepper.result()() for _ in range(_STEPS)]) for key, stepper in steppers.items()}
    print(f"On {device}\nstage | dtype | largest relative difference from the CPU's float32 losses | ms a step")
    agree = True
    for name, dtype in (key for key in steppers if key[1] != "cpu"):
        expected = losses.get((name, "cpu"), losses[name, "float32"])
        difference = np.abs(losses[name, dtype] - expected).max() / np.abs(expected).max()
        agree &= bool(difference < _TOLERANCES[dtype])
        seconds = race({name: steppers[name, dtype].result()}, 5)[name]
        print(name, dtype, f"{difference:.1e}", f"{1000 * seconds:.1f}", sep=" | ", flush=True)
    print(f"{'They agree' if agree else 'They DISAGREE'}, after {time.perf_counter() - started:.0f} s.")
    sys.exit(not agree)


if __name__ == "__main__":
    app.run(main)
