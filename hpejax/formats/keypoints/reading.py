"""Finds the reader for a keypoint file or folder."""

import dataclasses
import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath

from hpejax.errors import UserError, reading, require
from hpejax.formats.archives import open_npz, read_json
from hpejax.formats.keypoints import arrays, detector_json, hdf5, tables, text_layouts
from hpejax.formats.keypoints.canonpose_pickle import read_detections
from hpejax.formats.keypoints.naming import SkeletonHint
from hpejax.formats.keypoints.parsed import Parsed, frame_numbers
from hpejax.formats.keypoints.poses_file import in_pixels, poses_from_arrays
from hpejax.formats.media.video import is_video
from hpejax.formats.sizes import Sizes, size_of_each
from hpejax.formats.timing import Clock, checked_fps, require_affordable
from hpejax.runtime.files import PathLike, in_natural_order, suffix_of
from hpejax.skeletons import Skeleton, map_keypoints
from hpejax.structures.detections import Detections
from hpejax.structures.poses import GROUND_TRUTHS, Poses

_JSON = (".json",)
_TABLES = (".csv", ".tsv")
_PICKLES = (".pickle", ".pkl")
_ARRAYS = (".npz", ".npy")
_HDF5 = (".h5", ".hdf5", ".slp")
_SUFFIXES = (*_JSON, *_TABLES, *_ARRAYS, *_PICKLES, *_HDF5, ".trc", ".txt")
_POSES_KEYS = ("joint_names", "joints_3d", "true_keypoints", "clip", "frame", "person", "rig", "subject")
_SCORE_KEYS = ("scores", "keypoint_scores", "confidence", "confidences")
_DEEPLABCUT_SIDE_FILE = re.compile(r".*DLC.*(\.pickle|_skeleton\.(csv|h5))")


def read_keypoints(
    path: PathLike,
    *,
    skeleton: str | None = None,
    image_size: Sizes | None = None,
    expected: Skeleton | None = None,
) -> Poses | Detections:
    """Reads any keypoint file, or a folder with a file for each frame.

    Args:
        skeleton: a skeleton's name or JSON file, for files that do not name their joints, or to rename them.
        image_size: the width and height, for files whose coordinates are fractions of the image. A file of several
            views takes one for each.
        expected: the joints of a file that names none, if no known skeleton has as many.

    Returns:
        `Poses` if the file has sorted its people and views already, else one camera's `Detections`.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "cam1.csv")
        ...     _ = path.write_text("frame,LKnee_x,LKnee_y,LAnkle_x,LAnkle_y\\n0,410,600,405,780\\n")
        ...     detections = read_keypoints(path)
        >>> detections.skeleton.joints
        ('left_knee', 'left_ankle')
        >>> detections.keypoints[0].tolist()
        [[410.0, 600.0, 1.0], [405.0, 780.0, 1.0]]
    """
    hint = SkeletonHint.of(skeleton, expected)
    source = epath.Path(path)
    with reading(source, "keypoints"):
        parsed = [_parse_folder(source, hint)] if source.is_dir() else _parse_file(source, hint)
        if isinstance(parsed, Poses):
            return in_pixels(parsed, image_size)
        sizes = size_of_each(image_size, len(parsed))
        cameras = [camera.check(hint, size) for camera, size in zip(parsed, sizes, strict=True)]
        return cameras[0] if len(cameras) == 1 else _as_views(cameras)


def is_one_camera(path: PathLike) -> bool:
    """Whether `read_keypoints` takes this path, as opposed to a folder of several such."""
    folder = epath.Path(path)
    if not folder.is_dir():
        return True
    files = _listed(folder, _JSON)
    if not files:
        return bool(_label_files(folder))
    with reading(files[0], "JSON"):
        return detector_json.is_one_frame(read_json(files[0]))


def entries(folder: PathLike) -> list[epath.Path]:
    """The keypoint files and the folders with any such inside, with `cam2` before `cam10`; or else the videos.

    Videos beside keypoints are those that the keypoints were made from, or pictures of them.
    """
    return _keypoint_entries(epath.Path(folder)) or _video_entries(epath.Path(folder))


def _video_entries(folder: epath.Path) -> list[epath.Path]:
    return in_natural_order(
        path for path in _visible(folder) if is_video(path) or (path.is_dir() and _video_entries(path))
    )


def _keypoint_entries(folder: epath.Path) -> list[epath.Path]:
    files = _without_deeplabcuts_extras(_listed(folder, _JSON + _TABLES + _ARRAYS + _PICKLES))
    # Tools write one result in several formats, which must not count as several cameras.
    for suffixes in (_HDF5[:2], _HDF5[2:]):
        files = files or _without_deeplabcuts_extras(_listed(folder, suffixes))
    files = files or [file for file in _listed(folder, (".trc",)) if "_px" in file.name]
    folders = [path for path in _visible(folder) if path.is_dir() and (_keypoint_entries(path) or _label_files(path))]
    return in_natural_order(files + folders)


def _without_deeplabcuts_extras(files: Sequence[epath.Path]) -> list[epath.Path]:
    """DeepLabCut leaves side files, and its raw result beside the filtered one, which are not more cameras."""
    filtered = {file.stem.removesuffix("_filtered") for file in files if re.fullmatch(".*DLC.*_filtered", file.stem)}
    return [file for file in files if file.stem not in filtered and not _DEEPLABCUT_SIDE_FILE.fullmatch(file.name)]


def _parse_file(path: epath.Path, hint: SkeletonHint) -> list[Parsed] | Poses:
    suffix = suffix_of(path)
    require(path.stat().length, "the file is empty.")
    require(suffix not in (".tar", ".tgz", ".zip"), "this is an archive. Unpack it, and give each camera's folder.")
    require(suffix in _SUFFIXES, f"keypoints are read from {', '.join(_SUFFIXES)} files, and folders of frames.")
    if suffix in _JSON:
        return [detector_json.parse_document(read_json(path), hint)]
    if suffix in _HDF5:
        return [hdf5.parse_hdf5(path, hint)]
    if suffix == ".trc":
        return [text_layouts.parse_trc(path, hint)]
    if suffix == ".txt" and text_layouts.is_ultralytics_labels(path):
        return [text_layouts.parse_ultralytics_labels([(0, path)], hint)]
    if suffix in (*_TABLES, ".txt"):
        return tables.parse_table(path, hint)
    with path.open("rb") as file:
        if suffix in _PICKLES:
            return read_detections(file)
        if suffix == ".npy":
            return [arrays.parse_array(np.lib.format.read_array(file), hint)]
        return _parse_npz(open_npz(file), hint)


def _parse_npz(archive: np.lib.npyio.NpzFile, hint: SkeletonHint) -> list[Parsed] | Poses:
    if "positions_2d" in archive:
        content, typical = arrays.parse_videopose3d(archive)
        return poses_from_arrays(content, hint, typical)
    name = next(iter(archive)) if len(archive) == 1 and "joints_3d" not in archive else "keypoints"
    require(name in archive, f"a poses file needs `keypoints`, but this holds only {', '.join(archive)}.")
    content = {key: archive[key] for key in (*_POSES_KEYS, "fps", "time") if key in archive}
    keypoints = archive[name]
    score_key = next((key for key in _SCORE_KEYS if key in archive), None)
    if score_key and keypoints.shape[-1:] == (2,) and (scores := archive[score_key]).size == keypoints.size // 2:
        keypoints = np.concatenate([keypoints, scores.reshape(*keypoints.shape[:-1], 1)], axis=-1)
    if keypoints.ndim == 3 and "clip" in content and len(np.unique(content["clip"])) > 1:
        labels = {key: array for key, array in content.items() if key not in GROUND_TRUTHS}
        return poses_from_arrays(labels | {"keypoints": keypoints[:, None]}, hint)
    if keypoints.ndim == 4 and not content.keys().isdisjoint(_POSES_KEYS):
        return poses_from_arrays(content | {"keypoints": keypoints}, hint)
    names = content["joint_names"].astype(str).tolist() if "joint_names" in content else None
    parsed = arrays.parse_array(keypoints, hint)._replace(joints=names, clock=Clock(checked_fps(content.get("fps"))))
    return [arrays.with_frames(parsed, content.get("frame"), content.get("time"))]


def _parse_folder(folder: epath.Path, hint: SkeletonHint) -> Parsed:
    files = _listed(folder, _JSON) or _label_files(folder)
    require(files, f"{folder}: it holds no keypoints. Give a detector's file, or its folder of JSON files.")
    frames = frame_numbers([file.name for file in files]) if len(files) > 1 else [0]
    if frames is None or len(set(frames)) < len(frames):
        raise UserError(
            f"{folder}: its files are not one numbered series ({files[0].name} ... {files[-1].name}). "
            "Give each camera a folder of its own, with nothing else in it."
        )
    if suffix_of(files[0]) == ".txt":
        parsed = text_layouts.parse_ultralytics_labels(zip(frames, files, strict=True), hint)
        # Ultralytics counts a video's frames from 1, and does not pad their numbers. Images keep their own names.
        are_frames = all(re.search(r"_[1-9]\d*$", file.stem) for file in files)
        return parsed.counted_from_zero() if are_frames and min(frames) else parsed

    def documents() -> Iterator[tuple[int, Any]]:
        for frame, file in zip(frames, files, strict=True):
            with reading(file, "one frame's keypoints"):
                document = read_json(file)
                require(detector_json.is_one_frame(document), "it is not one frame's keypoints, as the others are.")
            yield frame, document

    return detector_json.parse_frames(documents())


def _as_views(cameras: Sequence[Detections]) -> Poses:
    """One table's cameras, which share their frame numbers."""
    require(
        all(camera.layout == "track" for camera in cameras),
        "it holds several cameras and several people. Save a table for each camera.",
    )
    skeleton = functools.reduce(Skeleton.joined, (camera.skeleton for camera in cameras))
    frames = functools.reduce(np.union1d, (camera.frame for camera in cameras))
    require_affordable(len(frames), sum(len(camera.frame) for camera in cameras) // len(cameras))
    keypoints = np.zeros((len(frames), len(cameras), len(skeleton), 3), np.float32)
    for view, camera in enumerate(cameras):
        rows = np.searchsorted(frames, camera.frame)
        keypoints[rows, view] = map_keypoints(camera.keypoints, camera.skeleton, skeleton)
    poses = Poses(keypoints, skeleton, frame=frames, fps=cameras[0].fps)
    if cameras[0].time is None:
        return poses
    # Outside the first camera's frames, its clock goes on at its mean rate.
    drift = np.interp(frames, cameras[0].frames, cameras[0].time - cameras[0].frames / cameras[0].fps)
    return dataclasses.replace(poses, time=frames / cameras[0].fps + drift)


def _label_files(folder: epath.Path) -> list[epath.Path]:
    files = [file for file in _listed(folder, (".txt",)) if file.name != "classes.txt"]
    first = next((file for file in files if file.stat().length), None)
    return files if first and text_layouts.is_ultralytics_labels(first) else []


def _visible(folder: epath.Path) -> list[epath.Path]:
    return sorted((path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))), key=os.fspath)


def _listed(folder: epath.Path, suffixes: tuple[str, ...]) -> list[epath.Path]:
    return [path for path in _visible(folder) if suffix_of(path) in suffixes]
