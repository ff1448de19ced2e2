"""BEDLAM: rendered videos whose people are labelled with SMPL-X's parameters."""

import collections
import itertools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from etils import epath

from hpejax.datasets.body_takes import BodyTake, BodyTrack
from hpejax.errors import reading, require
from hpejax.formats.archives import open_npz
from hpejax.runtime.files import PathLike

_log = logging.getLogger(__name__)

EXPECTED = "BEDLAM has all_npz_12_training/SCENE.npz and training/ or training_images/SCENE/png/seq_000000/*.png"

_FPS = 30
_SPLITS = {"train": "training", "val": "validation", "test": "validation"}  # Its test labels are withheld.


def is_bedlam(path: PathLike) -> bool:
    root = epath.Path(path)
    return root.is_dir() and any(root.glob("all_npz_*"))


def read_takes(path: PathLike, split: str) -> list[BodyTake]:
    """Every sequence of a split's scenes whose images have been downloaded."""
    root = epath.Path(path)
    name = _SPLITS.get(split, split)
    files = sorted(root.glob(f"all_npz_*_{name}/*.npz"))
    require(files, f"{root}: it has no labels of the split {name}. {EXPECTED}.")
    takes = []
    for file, folder in _downloaded_scenes(files, [root / name, root / f"{name}_images"]).items():
        with reading(file, "labels of BEDLAM"), file.open("rb") as stream:
            sequences = list(_parse(open_npz(stream), folder))
        for take in sequences:
            take.require_photos(file, EXPECTED)
        takes += sequences
    return takes


def _downloaded_scenes(files: Sequence[epath.Path], places: Sequence[epath.Path]) -> dict[epath.Path, epath.Path]:
    """Each label file's folder of images. BEDLAM's labels come whole, with AGORA's stills among them."""
    scenes = [file for file in files if not file.name.startswith("agora")]
    folders = {file: folder for file in scenes for place in places if (folder := place / file.stem / "png").is_dir()}
    require(folders, f"{places[0]}: the images of every scene are missing. {EXPECTED}.")
    if absent := [file.stem for file in scenes if file not in folders]:
        _log.warning(
            "Left out %d of BEDLAM's %d scenes, which have no images, such as %s.", len(absent), len(scenes), absent[0]
        )
    return folders


def _parse(labels: Mapping[str, np.ndarray], folder: epath.Path) -> Iterator[BodyTake]:
    """A row is one person in one frame. There is no track id, but rows come person by person."""
    names, pose, shape, intrinsics = (labels[key] for key in ("imgname", "pose_cam", "shape", "cam_int"))
    translation = labels["trans_cam"] + labels["cam_ext"][:, :3, 3]
    numbers = np.array([int(re.findall(r"\d+", name)[-1]) for name in names.tolist()])
    sequences = collections.defaultdict(list)
    for row, name in enumerate(names.tolist()):
        sequences[name.partition("/")[0]].append(row)
    for sequence, listed in sequences.items():
        rows = np.array(listed)
        own_numbers = numbers[rows]
        shapes = shape[rows]
        stride = int(np.gcd.reduce(own_numbers - own_numbers.min())) or 1
        frames = (own_numbers - own_numbers.min()) // stride
        starts = 1 + np.flatnonzero((np.diff(own_numbers) <= 0) | np.diff(shapes, axis=0).any(axis=1))
        tracks = [
            BodyTrack("smplx", frames[a:b], pose[rows[a:b]].reshape(-1, 55, 3), shapes[a], translation[rows[a:b]])
            for a, b in itertools.pairwise([0, *starts, len(rows)])
        ]
        wanted = np.arange(frames.max() + 1)
        nearest = rows[np.abs(wanted[:, None] - frames).argmin(axis=1)]
        photos = [folder / sequence / f"{sequence}_{own_numbers.min() + stride * n:04d}.png" for n in wanted]
        scene = folder.parent.name
        yield BodyTake(f"{scene}/{sequence}", photos, intrinsics[nearest], _FPS / stride, tracks, "closeup" in scene)
