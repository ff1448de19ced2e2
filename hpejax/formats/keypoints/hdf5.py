"""The HDF5 files of DeepLabCut and SLEAP."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from hpejax.errors import import_extra, require
from hpejax.formats.archives import open_hdf5
from hpejax.formats.keypoints.columns import Coordinate
from hpejax.formats.keypoints.naming import SkeletonHint
from hpejax.formats.keypoints.parsed import Parsed, score_unscored, stack_people
from hpejax.formats.keypoints.tables import frames_of, parse_columns
from hpejax.formats.pickles import load_pickle
from hpejax.runtime.files import on_disk


def parse_hdf5(path: epath.Path, hint: SkeletonHint) -> Parsed:
    """One camera's detections, from a DeepLabCut table, or a SLEAP project or analysis file."""
    with open_hdf5(import_extra("h5py", "datasets"), path) as (root, datasets):
        if "tracks" in datasets and "node_names" in datasets:
            return _sleap_analysis(datasets)
        if "pred_points" in datasets:
            return _sleap_labels(path)
        frames = [group for group in root.values() if "pandas_type" in group.attrs]
        require(len(frames) == 1, "it holds neither DeepLabCut's table nor SLEAP's tracks.")
        return _deeplabcut(frames[0], hint)


def _deeplabcut(group: Any, hint: SkeletonHint) -> Parsed:
    """A pandas table. `pandas.read_hdf` would unpickle its attributes without limit, and so could run code."""
    if "table" in group:
        table = group["table"]
        blocks = [name for name in table.dtype.names if name.startswith("values_block")]
        titles = [title for name in blocks for title in load_pickle(io.BytesIO(table.attrs[f"{name}_kind"]))]
        values = np.hstack([table[name] for name in blocks])
        index = table["index"][:, None]
    else:
        blocks = [f"block{number}" for number in range(group.attrs["nblocks"])]
        titles = [title for name in blocks for title in _index(group, f"{name}_items").tolist()]
        values = np.hstack([group[f"{name}_values"][()] for name in blocks])
        index = _index(group, "axis1")
    require(len(titles[0]) in (3, 4), "its columns are not DeepLabCut's: scorer, individual, body part and axis.")
    columns = [Coordinate(title[1] if len(title) == 4 else "", *title[-2:]) for title in titles]
    return parse_columns(values, columns, frames_of(index.astype(str)), hint)


def _index(group: Any, name: str) -> np.ndarray:
    """An index of pandas' fixed format as text, with a column for each level."""
    if name in group:
        return group[name][()].astype(str)[:, None]
    levels = range(group.attrs[f"{name}_nlevels"])
    columns = [group[f"{name}_level{level}"][()][group[f"{name}_label{level}"][()]] for level in levels]
    return np.column_stack([np.char.decode(x) if x.dtype.kind == "S" else x.astype(str) for x in columns])


def _sleap_analysis(datasets: Mapping[str, Any]) -> Parsed:
    def ordered(name: str, default: list[str]) -> np.ndarray:
        axes = json.loads(datasets[name].attrs.get("dims", "null")) or default
        return datasets[name][()].transpose([axes.index(x) for x in ("frame", "track", "node", "xy") if x in axes])

    points = ordered("tracks", ["track", "xy", "node", "frame"])
    if "point_scores" in datasets:
        points = np.concatenate([points, ordered("point_scores", ["track", "node", "frame"])[..., None]], axis=-1)
    frame, track = np.nonzero(np.isfinite(points[..., 0]).any(axis=-1))
    found = score_unscored(points[frame, track]) if points.shape[-1] == 3 else points[frame, track]
    names = [name.decode() for name in datasets["node_names"][()]]
    return Parsed(found, frame, "video" if points.shape[1] > 1 else "track", range(len(points)), names)


def _sleap_labels(path: epath.Path) -> Parsed:
    labels = import_extra("sleap_io", "sleap").load_slp(on_disk(path), open_videos=False)
    require(
        len({id(frame.video) for frame in labels}) <= 1, "it holds several videos. Export each one's analysis file."
    )
    people = []
    frames: list[int] = []
    for frame in labels:
        # A person's corrections take the place of the predictions that they were made from.
        for instance in frame.user_instances:
            people.append(np.column_stack([instance.numpy(), np.ones(len(instance))]))
        for instance in frame.unused_predictions if frame.user_instances else frame.predicted_instances:
            people.append(instance.numpy(scores=True))
        frames += [frame.frame_idx] * (len(people) - len(frames))
    return Parsed(stack_people(people), frames, joints=labels.skeleton.node_names)
