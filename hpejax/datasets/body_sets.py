"""Videos whose people are labelled with a body's parameters: BEDLAM and 3DPW."""

import collections
import itertools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from hpejax.errors import UserError, reading, require
from hpejax.formats.archives import open_npz
from hpejax.formats.pickles import load_pickle
from hpejax.runtime.files import PathLike

_log = logging.getLogger(__name__)

EXPECTED = (
    "BEDLAM has all_npz_12_training/SCENE.npz and training/ or training_images/SCENE/png/seq_000000/*.png; "
    "3DPW has sequenceFiles/train/NAME.pkl and imageFiles/NAME/image_00000.jpg"
)

_BEDLAM_FPS, _3DPW_FPS = 30, 30
_SPLITS = {
    "bedlam": {"train": "training", "val": "validation", "test": "validation"},  # Its test labels are withheld.
    "3dpw": {"train": "train", "val": "validation", "test": "test"},
}


class Track(NamedTuple):
    """One person, in the frames that label them.

    Attributes:
        model: "smplx" for the neutral SMPL-X; "male" or "female" for that SMPL.
        pose: in the camera's axes.
        turn: what the rest pelvis adds to `translation`: the true one is translation + (turn - I) @ pelvis.
    """

    model: str
    frames: Int[np.ndarray, " N"]
    pose: Float[np.ndarray, "N J 3"]
    shape: Float[np.ndarray, " S"]
    translation: Float[np.ndarray, "N 3"]
    turn: Float[np.ndarray, "N 3 3"] | None = None


class LabelledTake(NamedTuple):
    """`clockwise` pictures must be given a quarter turn to fit their labels."""

    name: str
    photos: Sequence[epath.Path]
    intrinsics: Float[np.ndarray, "T 3 3"]
    fps: float
    tracks: Sequence[Track]
    clockwise: bool = False


def layout_of(path: PathLike) -> str | None:
    root = epath.Path(path)
    if (root / "sequenceFiles").is_dir():
        return "3dpw"
    return "bedlam" if root.is_dir() and any(root.glob("all_npz_*")) else None


def read_takes(path: PathLike, split: str) -> list[LabelledTake]:
    root, layout = epath.Path(path), layout_of(path)
    if not layout:
        raise UserError(f"{root}: it is neither BEDLAM nor 3DPW. {EXPECTED}.")
    name = _SPLITS[layout].get(split, split)
    files = sorted(root.glob(f"sequenceFiles/{name}/*.pkl" if layout == "3dpw" else f"all_npz_*_{name}/*.npz"))
    require(files, f"{root}: it has no labels of the split {name}. {EXPECTED}.")
    if layout == "3dpw":
        folders = {file: root / "imageFiles" / file.stem for file in files}
    else:
        folders = _downloaded_scenes(files, [root / name, root / f"{name}_images"])
    takes: list[LabelledTake] = []
    for file, folder in folders.items():
        with reading(file, f"labels of {layout.upper()}"), file.open("rb") as stream:
            found = [_3dpw(load_pickle(stream), folder)] if layout == "3dpw" else [*_bedlam(open_npz(stream), folder)]
            for photo in (take.photos[end] for take in found for end in (0, -1)):
                require(photo.exists(), f"its image {photo} is missing. {EXPECTED}.")
        takes += found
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


def _3dpw(labels: Mapping[str, Any], folder: epath.Path) -> LabelledTake:
    """Images are numbered by row, not by `img_frame_ids`."""
    cameras, tracks = np.asarray(labels["cam_poses"]), []
    for person, gender in enumerate(labels["genders"]):
        detected = np.asarray(labels["poses2d"][person])[:, 2].any(axis=-1)
        frames = np.flatnonzero(np.asarray(labels["campose_valid"][person], bool) & detected)
        if not len(frames):
            continue
        turn, pose = cameras[frames, :3, :3], np.asarray(labels["poses"][person])[frames].reshape(-1, 24, 3)
        pose[:, 0] = (Rotation.from_matrix(turn) * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
        translation = np.einsum("nij,nj->ni", turn, labels["trans"][person][frames]) + cameras[frames, :3, 3]
        model = {"m": "male", "f": "female"}[str(gender)[0]]
        tracks.append(Track(model, frames, pose, np.ravel(labels["betas"][person])[:10], translation, turn))
    photos = [folder / f"image_{row:05d}.jpg" for row in range(len(cameras))]
    return LabelledTake(folder.name, photos, np.tile(labels["cam_intrinsics"], (len(photos), 1, 1)), _3DPW_FPS, tracks)


def _bedlam(labels: Mapping[str, np.ndarray], folder: epath.Path) -> Iterator[LabelledTake]:
    """A row is one person in one frame. There is no track id, but rows come person by person."""
    names, pose, shape, intrinsics = (labels[key] for key in ("imgname", "pose_cam", "shape", "cam_int"))
    translation = labels["trans_cam"] + labels["cam_ext"][:, :3, 3]
    numbers = np.array([int(re.findall(r"\d+", name)[-1]) for name in names.tolist()])
    sequences = collections.defaultdict(list)
    for row, name in enumerate(names.tolist()):
        sequences[name.partition("/")[0]].append(row)
    for sequence, listed in sequences.items():
        rows = np.array(listed)
        own, shapes = numbers[rows], shape[rows]
        stride = int(np.gcd.reduce(own - own.min())) or 1
        frames = (own - own.min()) // stride
        starts = 1 + np.flatnonzero((np.diff(own) <= 0) | np.diff(shapes, axis=0).any(axis=1))
        tracks = [
            Track("smplx", frames[a:b], pose[rows[a:b]].reshape(-1, 55, 3), shapes[a], translation[rows[a:b]])
            for a, b in itertools.pairwise([0, *starts, len(rows)])
        ]
        wanted = np.arange(frames.max() + 1)
        nearest = rows[np.abs(wanted[:, None] - frames).argmin(axis=1)]
        photos = [folder / sequence / f"{sequence}_{own.min() + stride * n:04d}.png" for n in wanted]
        scene = folder.parent.name
        yield LabelledTake(
            f"{scene}/{sequence}", photos, intrinsics[nearest], _BEDLAM_FPS / stride, tracks, "closeup" in scene
        )
