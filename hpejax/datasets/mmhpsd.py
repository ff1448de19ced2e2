"""MMHPSD, in the layout of EventHPE's release and in the later one. Its images are 256 pixels square."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
from etils import epath
from jaxtyping import Bool, Float, UInt8
from PIL import Image

from hpejax.errors import reading, require
from hpejax.formats.archives import open_npz
from hpejax.formats.pickles import load_joblib
from hpejax.runtime.files import PathLike

SIDE = 256
BINS = 4
FPS = 15.0
FOCAL = 335.86
CENTER = 128.2


class _MmhpsdLayout(NamedTuple):
    events: str
    grey: str
    label: str


_LAYOUTS = {
    "events_256": _MmhpsdLayout(
        "events_256/SEQ/eventNNNN.png", "full_pic_256/SEQ/fullpicNNNN.jpg", "pose_events/SEQ/poseNNNN.pkl"
    ),
    "mmhpsd_events": _MmhpsdLayout(
        "mmhpsd_events/SEQ/events_frame_04/events_NNNN.npz",
        "mmhpsd_grayscale_img/SEQ/imgs/fullpicNNNN.jpg",
        "mmhpsd_events/SEQ/poses/pose_NNNN.npz",
    ),
}
EXPECTED = "; or ".join(", ".join(layout) for layout in _LAYOUTS.values())
# HMR's and VIBE's estimates of a clip's first frame.
STARTS = {"hmr": "hmr_results/SEQ/fullpicNNNN_hmr.pkl", "vibe": "vibe_results_0802/SEQ/fullpicNNNN_vibe08.pkl"}


class SmplLabel(NamedTuple):
    """SMPL's parameters in the camera's axes."""

    pose: Float[np.ndarray, "24 3"]
    shape: Float[np.ndarray, "10"]
    translation: Float[np.ndarray, "3"]


@dataclasses.dataclass(frozen=True)
class MmhpsdTake:
    """One sequence. The events of frame n are those up to frame n + 1."""

    root: epath.Path
    name: str
    layout: _MmhpsdLayout

    @property
    def subject(self) -> int:
        return int(re.findall(r"\d+", self.name)[0])

    def frames(self, part: str) -> set[int]:
        """The frames that have this part: "events", "grey", "label", or one of `STARTS`."""
        pattern = self.root / (self.layout._asdict() | STARTS)[part].replace("SEQ", self.name)
        names = [file.name for file in pattern.parent.iterdir()] if pattern.parent.is_dir() else []
        matches = map(re.compile(re.escape(pattern.name).replace("NNNN", r"(\d{4})")).fullmatch, names)
        return {int(match[1]) for match in matches if match}

    def events(self, frame: int) -> Bool[np.ndarray, "S S 4"]:
        path = self._path(self.layout.events, frame)
        with reading(path, "an event frame"), path.open("rb") as file:
            if path.suffix == ".npz":
                return np.unpackbits(open_npz(file)["events_frame"]).reshape(SIDE, SIDE, BINS) > 0
            # OpenCV wrote the bins as blue, green, red and alpha.
            return np.asarray(Image.open(file)).reshape(SIDE, SIDE, BINS)[..., [2, 1, 0, 3]] > 0

    def grey(self, frame: int) -> UInt8[np.ndarray, "S S"]:
        path = self._path(self.layout.grey, frame)
        with reading(path, "a grey frame"), path.open("rb") as file:
            return np.asarray(Image.open(file).convert("L")).reshape(SIDE, SIDE)

    def label(self, frame: int) -> SmplLabel:
        """The ground truth."""
        path = self._path(self.layout.label, frame)
        with reading(path, "a pose"), path.open("rb") as file:
            if path.suffix == ".npz":
                arrays = open_npz(file)
                shape, pose, translation = (arrays[key] for key in ("beta", "body_pose", "trans"))
            else:
                shape, pose, translation, *_ = load_joblib(file.read())
            parts = zip((pose, shape, translation), ((24, 3), (10,), (3,)), strict=True)
            return SmplLabel(*(np.asarray(array, np.float32).reshape(sizes) for array, sizes in parts))

    def estimate(self, frame: int, method: str) -> SmplLabel:
        """The estimate by one of `STARTS`."""
        path = self._path(STARTS[method], frame)
        with reading(path, "an estimated pose"):
            _, _, parameters, translation, *_ = load_joblib(path.read_bytes())
            first = np.asarray(parameters, np.float32).reshape(-1, 85)[0]
            return SmplLabel(
                first[3:75].reshape(24, 3), first[75:], np.asarray(translation, np.float32).reshape(-1, 3)[0]
            )

    def _path(self, pattern: str, frame: int) -> epath.Path:
        return self.root / pattern.replace("NNNN", f"{frame:04d}").replace("SEQ", self.name)


def is_mmhpsd(path: PathLike) -> bool:
    return any((epath.Path(path) / folder).is_dir() for folder in _LAYOUTS)


def list_takes(path: PathLike) -> list[MmhpsdTake]:
    """The sequences in a folder. Group 4 is left out, as in the paper."""
    root = epath.Path(path)
    folder = next(folder for folder in _LAYOUTS if (root / folder).is_dir())
    names = sorted(entry.name for entry in (root / folder).iterdir() if re.match(r"subject\d+_group[^4]", entry.name))
    require(names, f"{path}: it has no sequence such as subject01_group1_time1. MMHPSD holds {EXPECTED}.")
    return [MmhpsdTake(root, name, _LAYOUTS[folder]) for name in names]
