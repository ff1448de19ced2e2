"""3DPW: outdoor videos whose people are labelled with the gendered SMPL's parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath
from scipy.spatial.transform import Rotation

from hpejax.datasets.body_takes import BodyTake, BodyTrack
from hpejax.errors import reading, require
from hpejax.formats.pickles import load_pickle
from hpejax.runtime.files import PathLike

EXPECTED = "3DPW has sequenceFiles/train/NAME.pkl and imageFiles/NAME/image_00000.jpg"

_FPS = 30
_SPLITS = {"val": "validation"}


def is_3dpw(path: PathLike) -> bool:
    return (epath.Path(path) / "sequenceFiles").is_dir()


def read_takes(path: PathLike, split: str) -> list[BodyTake]:
    """Every video of a split, with its labels in the camera's axes."""
    root = epath.Path(path)
    name = _SPLITS.get(split, split)
    files = sorted(root.glob(f"sequenceFiles/{name}/*.pkl"))
    require(files, f"{root}: it has no labels of the split {name}. {EXPECTED}.")
    takes = []
    for file in files:
        with reading(file, "labels of 3DPW"), file.open("rb") as stream:
            take = _parse(load_pickle(stream), root / "imageFiles" / file.stem)
        take.require_photos(file, EXPECTED)
        takes.append(take)
    return takes


def _parse(labels: Mapping[str, Any], folder: epath.Path) -> BodyTake:
    """Images are numbered by row, not by `img_frame_ids`."""
    extrinsics = np.asarray(labels["cam_poses"])
    tracks = []
    for person, gender in enumerate(labels["genders"]):
        detected = np.asarray(labels["poses2d"][person])[:, 2].any(axis=-1)
        frames = np.flatnonzero(np.asarray(labels["campose_valid"][person], bool) & detected)
        if not len(frames):
            continue
        rotation = extrinsics[frames, :3, :3]
        pose = np.asarray(labels["poses"][person])[frames].reshape(-1, 24, 3)
        pose[:, 0] = (Rotation.from_matrix(rotation) * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
        translation = np.einsum("nij,nj->ni", rotation, labels["trans"][person][frames]) + extrinsics[frames, :3, 3]
        model = {"m": "male", "f": "female"}[str(gender)[0]]
        tracks.append(BodyTrack(model, frames, pose, np.ravel(labels["betas"][person])[:10], translation, rotation))
    photos = [folder / f"image_{row:05d}.jpg" for row in range(len(extrinsics))]
    return BodyTake(folder.name, photos, np.tile(labels["cam_intrinsics"], (len(photos), 1, 1)), _FPS, tracks)
