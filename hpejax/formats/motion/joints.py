"""Motion-capture files: 3D joints in a world with y up."""

from typing import NamedTuple

import numpy as np
from etils import epath
from jaxtyping import Float, Shaped

from hpejax.errors import reading, require
from hpejax.formats.archives import open_npz
from hpejax.runtime.files import PathLike
from hpejax.skeletons import Skeleton


class Mocap(NamedTuple):
    joints: Float[np.ndarray, "N J 3"]  # Metres.
    skeleton: Skeleton
    subject: Shaped[np.ndarray, " N"] | None = None


def read_mocap(path: PathLike) -> Mocap:
    """Reads an `.npz` of `joints_mm` and `joint_names`, with an optional `subject` and `suspect` flag a row."""
    with reading(path, "a motion file of `joints_mm` and `joint_names`"), epath.Path(path).open("rb") as file:
        arrays = open_npz(file)
        joints = arrays["joints_mm"].astype(np.float32) / 1000
        skeleton = Skeleton.from_names(arrays["joint_names"].astype(str).tolist())
        require(joints.shape[1:] == (len(skeleton), 3), f"`joints_mm` must have shape (rows, {len(skeleton)}, 3).")
        sound = np.isfinite(joints).all(axis=(1, 2)) & ~np.asarray(arrays.get("suspect", False), bool)
        return Mocap(joints[sound], skeleton, arrays["subject"][sound] if "subject" in arrays else None)
