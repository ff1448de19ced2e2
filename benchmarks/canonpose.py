"""Trains the default CanonPose config on the multi-view CMU benchmark and prints a table.

python -m benchmarks.canonpose --data=DATA [--files=static4,moving4,static2] [--seeds=0,1] [--split=val]
"""

import json
import tempfile
from pathlib import Path

from absl import app, flags

from benchmarks.running import run

_DATA = flags.DEFINE_string("data", None, "The folder that holds cmu_multiview/.", required=True)
_FILES = flags.DEFINE_list("files", "static4,moving4,static2", "The training files.")
_SEEDS = flags.DEFINE_list("seeds", "0", "A run for each.")
_SPLIT = flags.DEFINE_enum("split", "test", ["val", "test"], "What to score on.")

_SCORES = ("pa_mpjpe", "n_mpjpe", "pck150", "cps", "baseline_pa_mpjpe", "fused_pa_mpjpe")


def main(_: list[str]) -> None:
    folder = Path(_DATA.value) / "cmu_multiview"
    print("file", "seed", *_SCORES, "seconds", "GB", sep=" | ")
    for name in _FILES.value:
        for seed in _SEEDS.value:
            with tempfile.TemporaryDirectory() as workdir:
                cost = run(
                    "launch",
                    "--config=configs/canonpose.py",
                    f"--workdir={workdir}",
                    f"--config.seed={seed}",
                    f"--config.data.train={folder}/train_{name}.npz",
                    f"--config.data.eval={folder}/{_SPLIT.value}.npz",
                )
                scores = json.loads((Path(workdir) / "results.json").read_text())
            print(name, seed, *(f"{x:.1f}" for x in (*map(scores.get, _SCORES), *cost)), sep=" | ", flush=True)


if __name__ == "__main__":
    app.run(main)
