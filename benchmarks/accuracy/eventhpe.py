"""EventHPE on simulated events, and FlowNet on a real recording."""

import dataclasses
import json
from pathlib import Path

from benchmarks.running import train
from hpejax import store

_MOTION = "cmu_mocap/cmu_smpl_poses_30fps.npz"
_CRADLE = "events/davis346_cradle.aedat4"


def default(data: Path, folder: Path) -> None:
    train(folder / "default", "eventhpe")


def cradle(data: Path, folder: Path) -> None:
    train(folder / "cradle", "eventhpe:recording", **{"data.train": data / _CRADLE})


def cmu(data: Path, folder: Path) -> None:
    """The ablations share the first run's FlowNet and renders, and train a new ShapeNet for as many steps."""
    keys: dict[str, object] = {"data.train": data / _MOTION}
    whole = train(folder / "cmu", "eventhpe:cmu", **keys)
    model = store.load(whole)
    config = json.loads((whole / "config.json").read_text())
    store.save(dataclasses.replace(model, variables={"flow": model.variables["flow"]}), folder / "flownet")
    steps = config["steps"] - round(config["steps"] * config["flow_share"])
    keys |= {"init_from": folder / "flownet", "flow_share": 0, "steps": steps}
    train(folder / "no flow input", "eventhpe:cmu", **keys, **{"shape.sees_flow": False})
    train(folder / "no coherence", "eventhpe:cmu", **keys, **{"loss.coherence": 0})


PARTS = {default: "", cradle: _CRADLE, cmu: _MOTION}
