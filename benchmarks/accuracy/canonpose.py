"""CanonPose on the multi-view CMU benchmark."""

from pathlib import Path

from benchmarks.running import train

_ABLATIONS = {
    "all of it": {},
    "no confidences": {"model.use_confidence": False},
    "two cameras": {"data.views": 2},
    "no camera term": {"loss.camera_weight": 0},
    "equal poses": {"loss.view": "equality"},
    "equal rotations": {"loss.camera": "equality"},
    "bone lengths": {"loss.bone_weight": 1},
    "no turn term": {"loss.turn_weight": 0},
}


def _train(data: Path, workdir: Path, file: str = "static4", **keys: object) -> None:
    files = {"data.train": data / f"cmu_multiview/train_{file}.npz", "data.eval": data / "cmu_multiview/test.npz"}
    train(workdir, "canonpose", **files, **keys)


def cameras(data: Path, folder: Path) -> None:
    for file in ("static4", "moving4", "static2"):
        _train(data, folder / file, file)


def seeds(data: Path, folder: Path) -> None:
    for seed in range(1, 5):
        _train(data, folder / f"seed {seed}", seed=seed)


def ablations(data: Path, folder: Path) -> None:
    """The `lift` stage alone, as refilming would hide much of each effect."""
    for name, keys in _ABLATIONS.items():
        _train(data, folder / name, steps=1500, **{"refilm.share": 0}, **keys)


PARTS = dict.fromkeys((cameras, seeds, ablations), "cmu_multiview")
