"""The annotation pickles of pyskl and MMAction2."""

import functools
import logging
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Float

from hpejax.errors import UserError, reading, require, suggestion
from hpejax.formats.clips import MAX_PEOPLE, Clip, Keep, gather_people
from hpejax.formats.keypoints.naming import SkeletonHint, resolve_skeleton
from hpejax.formats.keypoints.presence import THREE_D, clean_keypoints
from hpejax.formats.pickles import load_pickle
from hpejax.runtime.files import PathLike, folder_above

_log = logging.getLogger(__name__)

EXPECTED = "An annotation pickle holds `split`, and `annotations` with `frame_dir`, `label` and `keypoint`."

_MIN_BOX_SCORE = 0.5  # As in pyskl's recipe for Kinetics.
_MAX_CONFIDENCE = 1.5  # A larger third number is a depth.


class Annotations:
    """An annotation pickle: splits and annotations, a list of annotations, or a single one.

    Attributes:
        splits: the names of each split's clips.
    """

    def __init__(self, path: PathLike) -> None:
        self._path = path
        with reading(path, "an annotation pickle"), epath.Path(path).open("rb") as file:
            content = load_pickle(file)
            if isinstance(content, list) or "keypoint" in content:
                content = {"annotations": content if isinstance(content, list) else [content]}
            require("annotations" in content, f"it has no `annotations`. {EXPECTED}")
            self._entries = [(_name(entry, index), entry) for index, entry in enumerate(content["annotations"])]
            self.splits = {str(name): set(map(str, ids)) for name, ids in content.get("split", {}).items()}
            require(self._entries, "it holds no clips.")

    def clips(
        self, split: str | None, hint: SkeletonHint, most_people: int = MAX_PEOPLE, keep: Keep = np.asarray
    ) -> list[Clip]:
        """The clips of a split, or all. Each one's keypoints pass through `keep` as soon as they are read."""
        entries = self._entries
        if split:
            cure = suggestion(split, self.splits) if self.splits else f"It has no splits. {EXPECTED}"
            require(split in self.splits, f"{self._path}: it has no split named {split}. {cure}")
            entries = [(name, entry) for name, entry in entries if name in self.splits[split]]
            require(entries, f"{self._path}: no clip of its split {split} is among its annotations.")
            if absent := self.splits[split] - {name for name, _ in entries}:
                _log.info("%d clips of %s have no annotation, such as %s.", len(absent), split, min(absent))

        clips: dict[int, Clip] = {}
        side_file = functools.lru_cache(maxsize=1)(self._side_file)
        skeleton = None
        # Many clips share each of Kinetics' side files, which are too large to read twice or to keep.
        for row in sorted(range(len(entries)), key=lambda row: str(entries[row][1].get("raw_file"))):
            name, entry = entries[row]
            with reading(f"{self._path}, clip {name}", "an annotation"):
                if "keypoint" not in entry and "frame_inds" in entry:
                    entry = _completed(entry, name, side_file(entry.get("raw_file", f"{name}.pkl")))
                keypoints = _keypoints(entry, most_people)
                skeleton = skeleton or resolve_skeleton(keypoints, None, hint, ["coco17"])
                joints = keypoints.shape[2]
                require(joints == len(skeleton), f"it has {joints} joints, but the first clip has {len(skeleton)}.")
                shape = entry.get("img_shape")
                height, width = (0, 0) if shape is None else map(float, shape[:2])
                size = (width, height) if width > 0 and height > 0 else None
                label = operator.index(entry["label"]) if entry.get("label") is not None else None
            clips[row] = Clip(name, keep(keypoints), skeleton, label, size)
        return [clips[row] for row in range(len(entries))]

    def _side_file(self, listed: str) -> Mapping[str, Any]:
        """Only the name counts, as the index lists the paths of the machine that wrote it."""
        name = epath.Path(listed).name
        folder = epath.Path(self._path).parent
        paths = [folder / "kpfiles" / name, *(folder_above(folder) / x / name for x in ("k400/kpfiles", "k400"))]
        found = next((path for path in paths if path.exists()), None)
        if found is None:
            raise UserError(f"it has no `keypoint`, as in Kinetics' index, and its side file {paths[0]} is missing.")
        with reading(found, "a side file of keypoints"), found.open("rb") as file:
            return load_pickle(file)


def _completed(entry: Mapping[str, Any], name: str, side_file: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of Kinetics' index with its keypoints. As in pyskl, weak boxes and then empty frames are dropped."""
    entry = {**entry, **side_file.get(name, side_file)}
    frame = np.asarray(entry["frame_inds"], int)
    confident = np.asarray(entry.get("box_score", np.ones(len(frame)))) >= _MIN_BOX_SCORE
    shown, frame = np.unique(frame[confident], return_inverse=True)
    return entry | {"keypoint": entry["keypoint"][confident], "frame_inds": frame, "total_frames": max(len(shown), 1)}


def _name(entry: Mapping[str, Any], index: int) -> str:
    return str(entry.get("filename", entry.get("frame_dir", index)))


def _keypoints(entry: Mapping[str, Any], most: int) -> Float[np.ndarray, "T P J 3"]:
    require("keypoint" in entry, f"it has no `keypoint`. {EXPECTED}")
    # Weak detections stay, as published weights were trained and scored with them.
    points = np.asarray(entry["keypoint"], np.float32)
    if "frame_inds" in entry and points.ndim == 3:
        frame = np.asarray(entry["frame_inds"], int)
        return gather_people(clean_keypoints(points), frame, entry["total_frames"], most)
    require(points.ndim == 4, f"`keypoint` must have shape (people, frames, joints, 2), not {points.shape}.")
    require(points.shape[1], "it has no frames.")
    require(points.shape[3] == 2 or not (np.nanmax(np.abs(points[..., 2]), initial=0) > _MAX_CONFIDENCE), THREE_D)
    if entry.get("keypoint_score") is not None:
        scores = np.asarray(entry["keypoint_score"], np.float32)
        require(scores.shape == points.shape[:3], f"`keypoint_score` is {scores.shape}, not {points.shape[:3]}.")
        points = np.concatenate([points[..., :2], scores[..., None]], axis=-1)
    people, frames = points.shape[:2]
    require(entry.get("total_frames") in (frames, None), f"`total_frames` is not the {frames} frames that it has.")
    keypoints = clean_keypoints(points)
    if 0 < people <= most:
        return keypoints.swapaxes(0, 1)
    return gather_people(keypoints.reshape(-1, *keypoints.shape[2:]), np.tile(np.arange(frames), people), frames, most)
