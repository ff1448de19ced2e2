"""Motions as Queries on rendered crowds."""

from pathlib import Path

from benchmarks.running import train

_MOTION = "cmu_mocap/cmu_smpl_poses_30fps.npz"


def default(data: Path, folder: Path) -> None:
    train(folder / "default", "maq")


def cmu(data: Path, folder: Path) -> None:
    train(folder / "cmu", "maq:cmu", **{"data.train": data / _MOTION})
    train(folder / "no temporal attention", "maq:cmu", **{"data.train": data / _MOTION, "model.temporal": False})


PARTS = {default: "", cmu: _MOTION}
