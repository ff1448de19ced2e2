"""PoseConv3D's default config on every fold of SBU and JHMDB-14."""

import json
from pathlib import Path

import numpy as np

import hpejax
from benchmarks.running import train


def _folds(files: Path, folder: Path, count: int) -> None:
    clips = f"{files}/{files.name}.pkl"
    skeleton = f"{files}/meta.json"
    rows = []
    for fold in range(1, count + 1):
        keys = {"train": clips, "skeleton": skeleton, "train_split": f"train{fold}", "eval_split": f"test{fold}"}
        run = train(folder / f"fold {fold}", "posec3d", **{f"data.{key}": value for key, value in keys.items()})
        scores = json.loads((run / "results.json").read_text())
        damaged = hpejax.load(run).evaluate(clips, skeleton=skeleton, drop=1.0).scores["top1"]
        rows.append([scores["top1"], scores["joints_top1"], scores["limbs_top1"], damaged])
    print("Mean top-1 {:.1f}; joints {:.1f}, limbs {:.1f}; a keypoint dropped {:.1f}".format(*np.mean(rows, axis=0)))


def sbu(data: Path, folder: Path) -> None:
    _folds(data / "actions/sbu", folder, 5)


def jhmdb(data: Path, folder: Path) -> None:
    _folds(data / "actions/jhmdb14", folder, 3)


PARTS = {sbu: "actions/sbu", jhmdb: "actions/jhmdb14"}
