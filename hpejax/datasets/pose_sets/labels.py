"""What the readers of multi-view data sets give and share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from etils import epath
from jaxtyping import Float, Int

from hpejax import skeletons
from hpejax.errors import UserError, import_extra
from hpejax.runtime.files import PathLike

SKELETON = skeletons.load("h36m17")
MOVING_RIG = -1


class LabelledView(NamedTuple):
    """The ground truth of one camera's video: `keypoints` in pixels, and `joints` in mm in the camera's axes."""

    name: str
    frames: Int[np.ndarray, " T"]
    keypoints: Float[np.ndarray, "T 17 2"]
    joints: Float[np.ndarray, "T 17 3"]


class MultiViewTake(NamedTuple):
    """Simultaneous views. Takes of one `rig` share static cameras, unless it is `MOVING_RIG`."""

    subject: int
    rig: int
    views: Sequence[LabelledView]


class PoseSet(NamedTuple):
    """A published data set.

    Attributes:
        layout: its files, in words.
        patterns: globs, any of which identifies its folder.
        subjects: those of each split, where the labels do not say.
        test_stride: the papers score every so many frames.
        read: gives the takes of a folder, a split and subjects.
    """

    name: str
    layout: str
    patterns: Sequence[str]
    subjects: Mapping[str, Sequence[int]]
    test_stride: int
    read: Callable[[epath.Path, str, Sequence[int]], Iterator[MultiViewTake]]

    def takes(self, path: PathLike, split: str, subjects: Sequence[int]) -> Iterator[MultiViewTake]:
        """Of "train" or "test"; without `subjects`, of all that it has."""
        try:
            yield from self.read(epath.Path(path), split, subjects or self.subjects.get(split, ()))
        except FileNotFoundError as error:
            raise UserError(f"{error} is missing. {self.name} has {self.layout}.") from None


def required(path: epath.Path) -> epath.Path:
    """The path, which must exist. `PoseSet.takes` adds the expected layout to the error."""
    if not path.exists():
        raise FileNotFoundError(path)
    return path


def read_hdf5(path: epath.Path, *keys: str) -> list[np.ndarray]:
    """The file's datasets of these names."""
    with path.open("rb") as file, import_extra("h5py", "datasets").File(file) as content:
        return [content[key][()] for key in keys]
