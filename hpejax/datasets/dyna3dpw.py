"""Dyna3DPW: some of 3DPW's test videos, with everybody's bounding boxes and identities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from etils import epath

from hpejax.errors import reading, require
from hpejax.formats.archives import open_npz
from hpejax.formats.motion.mot import Tracks
from hpejax.formats.pickles import pickled_member
from hpejax.runtime.files import PathLike
from hpejax.structures import Boxes

EXPECTED = "Dyna3DPW has dyna3dpw_tracking_gts.npz and NAME/*.jpg"
FPS = 30.0


class TrackedTake(NamedTuple):
    photos: Sequence[epath.Path]
    tracks: Tracks


def labels_in(path: PathLike) -> epath.Path | None:
    """The label file of a Dyna3DPW folder, or None if this is not one."""
    root = epath.Path(path)
    return min(root.glob("*tracking_gts.npz"), default=None) if root.is_dir() else None


def read_takes(labels: epath.Path) -> list[TrackedTake]:
    """A frame's entry holds its image's paths, ids that are not used, boxes by corner and size, and their ids."""
    takes = []
    with reading(labels, "Dyna3DPW's labels"), labels.open("rb") as file:
        for sequence, frames in sorted(pickled_member(open_npz(file), "annots").items()):
            names = sorted(frames)
            photos = [labels.parent / sequence / epath.Path(name).name for name in names]
            for photo in photos:
                require(photo.exists(), f"its image {photo} is missing. {EXPECTED}.")
            boxes = [Boxes.from_corner_size(np.reshape(frames[name][2], (-1, 4))).corners for name in names]
            ids = np.concatenate([np.ravel(frames[name][3]) for name in names])
            frame = np.repeat(np.arange(len(names)), list(map(len, boxes)))
            require(len(ids) == len(frame), f"{sequence} has {len(frame)} boxes, but {len(ids)} ids.")
            takes.append(TrackedTake(photos, Tracks(frame, np.unique(ids, return_inverse=True)[1], np.vstack(boxes))))
    return takes
