"""Keypoints in tables, with a row for each frame, for each person in a frame, or for each point."""

import logging
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from etils import epath
from jaxtyping import Float, Int

from hpejax.errors import UserError, require
from hpejax.formats.archives import require_fits_in_memory
from hpejax.formats.keypoints.columns import SCORES, Coordinate, Header, header_of
from hpejax.formats.keypoints.naming import SkeletonHint, by_number
from hpejax.formats.keypoints.parsed import Parsed, frame_numbers, score_unscored
from hpejax.formats.keypoints.presence import THREE_D
from hpejax.formats.text_tables import WHITESPACE, TextTable, require_no_thousands
from hpejax.formats.timing import Clock, clock_of
from hpejax.skeletons import anatomy

if TYPE_CHECKING:
    import pandas as pd

_log = logging.getLogger(__name__)

_AXES = {"x": 0, "y": 1} | dict.fromkeys(SCORES, 2)
_MEDIAPIPE_JOINTS = 33
_MAX_JOINTS = 1000
_SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "ns": 1e-9}
_FRAME_SECONDS = (0.0015, 0.9)  # A frame lasts so long, which tells the unit of times that name none.
_ROUNDED_TIME = 0.35  # Frames. Times of two decimals are so far off at 60 fps.


def parse_table(path: epath.Path, hint: SkeletonHint) -> list[Parsed]:
    """Each camera's detections. Only a table with a column of cameras has several."""
    import pandas as pd

    require_fits_in_memory(path)
    table = TextTable.find(path, (",", ";", "\t", "|", WHITESPACE), header_of)
    header = header_of(table.head) if table else None
    if not table or not header:
        raise UserError(
            "it has no header: neither DeepLabCut's `bodyparts` and `coords` rows, nor columns such as NAME_x and "
            "NAME_y, nor `frame`, `joint`, `x` and `y`."
        )
    places = [index for index, column in header.coordinates.items() if column.axis in ("x", "y")]
    require_no_thousands(table.sample(places), r"[1-9][.,]\d{3}", "")
    texts = {*header.labels.values(), *_frame_columns(header)}
    blocks = list(table.blocks(list(header.coordinates), sorted(texts), width=len(table.head[-1])))
    require(blocks, "it has a header, but no rows.")
    cells = pd.concat(blocks)

    labels = pd.DataFrame({kind: cells[index].fillna("").str.strip() for kind, index in header.labels.items()})
    labels = labels.reindex(cells.index)
    for kind in {"person", "camera"} & set(labels):
        labels[kind] = labels[kind].str.normalize("NFKC").str.casefold().str.rstrip(".")
    require(
        "video" not in labels or labels["video"].nunique() == 1,
        "it holds several videos. Save a table for each.",
    )
    has_rows_of_frames = {"joint", "person", "camera"}.isdisjoint(labels)
    if "frame" in labels:
        labels["frame"] = frames_of(cells[_frame_columns(header)].fillna("").to_numpy())
    elif has_rows_of_frames:
        labels["frame"] = np.arange(len(labels))
    else:
        require("time" in labels, "it has a row for each person or point, so it needs a `frame` column.")
        labels["frame"] = pd.factorize(labels["time"])[0]

    time_title = table.head[-1][header.labels["time"]] if "time" in labels else ""
    cameras = []
    for _, own in labels.groupby("camera", sort=False) if "camera" in labels else [("", labels)]:
        values = cells.loc[own.index, list(header.coordinates)].to_numpy(np.float32)
        columns = list(header.coordinates.values())
        _require_unique(own)
        if "joint" in own:
            parsed = _parse_points(values, columns, own, hint)
        else:
            parsed = parse_columns(values, columns, own["frame"].to_numpy(), hint)
        if "person" in own and own["person"].nunique() > 1:
            parsed = parsed._replace(layout="video")
        cameras.append(parsed._replace(clock=_clock(own, time_title), empty_frames=own["frame"].to_numpy()))
    return cameras


def parse_columns(
    values: Float[np.ndarray, "N C"], columns: Sequence[Coordinate], frame: Int[np.ndarray, " N"], hint: SkeletonHint
) -> Parsed:
    """From rows that each hold whole people, with what each column is."""
    people = _people(columns)
    used = [index for index, column in enumerate(columns) if column.axis in _AXES and column.person in people]
    joints = {name: place for place, name in enumerate(dict.fromkeys(columns[index].joint for index in used))}
    places = [(people.index(columns[i].person), joints[columns[i].joint], _AXES[columns[i].axis]) for i in used]
    require(len(set(places)) == len(places), "its header names a joint's coordinate more than once.")
    for axis in "xy":
        lacking = joints.keys() - {column.joint for column in columns if column.axis == axis}
        require(not lacking, f"its header has no {axis} for {', '.join(sorted(lacking))}.")
    depths = [index for index, column in enumerate(columns) if column.axis == "z"]
    _refuse_depth(values[:, depths], columns, len(joints))

    points = np.full((len(values), len(people), len(joints), 3), (np.nan, np.nan, 1), np.float32)
    points[:, *np.transpose(places)] = values[:, used]
    points, names = by_number(score_unscored(points.reshape(-1, len(joints), 3)), list(joints), hint)
    is_one_person = len(people) == 1 and len(np.unique(frame)) == len(frame)
    return Parsed(points, np.repeat(frame, len(people)), "track" if is_one_person else "video", joints=names)


def frames_of(cells: np.ndarray) -> Int[np.ndarray, " N"]:
    """Each row's frame, from its first cell or else from the one number that differs among the rows' names."""
    names = ["/".join(map(str, row)).strip() for row in cells.tolist()]
    matches = [re.fullmatch(r"(\d{1,18})([.,]0*)?\s*(/.*)?", name) for name in names]
    frames = [int(match[1]) for match in matches if match] if all(matches) else None
    if frames is None and all(re.search(r"[^\W\d]", name) for name in names):
        frames = frame_numbers(names)
    if frames is None:
        odd = next(name for name, match in zip(names, matches, strict=True) if not match)
        raise UserError(f"each row's frame must be a whole number, or a name with one in it, but one is {odd!r}.")
    return np.array(frames)


def _frame_columns(header: Header) -> list[int]:
    """DeepLabCut spreads an image's path over up to three columns."""
    if "frame" not in header.labels:
        return []
    first = header.labels["frame"]
    end = min(header.coordinates) if len(header.labels) == 1 else first
    return list(range(first, max(end, first + 1)))[:3]


def _people(columns: Sequence[Coordinate]) -> list[str]:
    """Without the things that are filed as one, such as DeepLabCut's `single` for a ball or an arena's corners."""
    people = list(dict.fromkeys(column.person for column in columns))
    humans = {column.person for column in columns if anatomy.is_limb_joint(column.joint)}
    return [name for name in people if name in humans] or [name for name in people if name != "single"] or people


def _refuse_depth(depths: np.ndarray, columns: Sequence[Coordinate], joints: int) -> None:
    """MediaPipe adds a depth to its points in the image, and other tools a column of zeros."""
    is_mediapipe = joints >= _MEDIAPIPE_JOINTS or any(column.axis == "visibility" for column in columns)
    require(is_mediapipe or not np.nan_to_num(depths).any(), THREE_D)


def _require_unique(labels: "pd.DataFrame") -> None:
    """Only people that were not tracked may share all their labels."""
    repeated = labels.duplicated([kind for kind in ("frame", "person", "part", "joint") if kind in labels])
    if "person" in labels:
        repeated &= ~labels["person"].isin(("", "-1"))
    require(
        not repeated.any(),
        f"line {repeated.idxmax()} repeats a frame, which must come only once. Several people need a `person` column.",
    )


def _parse_points(
    values: np.ndarray, columns: Sequence[Coordinate], labels: "pd.DataFrame", hint: SkeletonHint
) -> Parsed:
    """Gathers the points of each person in each frame into one row."""
    import pandas as pd

    kept = labels["joint"] != ""
    if "part" in labels and (labels["part"] == "pose").any():  # MediaPipe Holistic's.
        kept &= labels["part"] == "pose"
    values = values[kept.to_numpy()]
    labels = labels[kept]
    keys = [kind for kind in ("frame", "person") if kind in labels]
    occurrence = labels.groupby([*keys, "joint"]).cumcount()
    row = labels.groupby([*keys, occurrence]).ngroup().to_numpy()
    joint, spellings = pd.factorize(labels["joint"])
    same_joint, names = pd.factorize(np.array([anatomy.standard_name(name) for name in spellings], object))
    joint = same_joint[joint]
    rows = row.max(initial=-1) + 1
    require(
        0 < len(names) <= _MAX_JOINTS and rows * len(names) <= 10**6 + 100 * len(labels),
        f"its {len(labels)} points are of {len(names)} joints, which cannot be one skeleton's.",
    )
    wide = np.full((rows, len(names), len(columns)), np.nan, np.float32)
    wide[row, joint] = values
    frame = np.zeros(rows, int)
    frame[row] = labels["frame"]
    titles = [column._replace(joint=name) for name in names for column in columns]
    return parse_columns(wide.reshape(rows, -1), titles, frame, hint)


def _clock(labels: "pd.DataFrame", title: str) -> Clock:
    """From a column of times, if it has numbers that rise with the frames."""
    import pandas as pd

    if "time" not in labels:
        return Clock()
    times = pd.to_numeric(labels["time"].str.replace(",", "."), errors="coerce").groupby(labels["frame"]).first()
    times = times[np.isfinite(times)]
    frames = times.index.to_numpy()
    steps = np.diff(times.to_numpy(float)) / np.diff(frames)
    if not len(steps) or not (steps > 0).all():
        _log.warning("The column %r does not hold seconds that rise from frame to frame, so it is not used.", title)
        return Clock()
    unit = _SECONDS.get(re.findall(r"[a-z]+", title.lower())[-1])
    fitting = [unit for unit in _SECONDS.values() if _FRAME_SECONDS[0] < unit * np.median(steps) < _FRAME_SECONDS[1]]
    if not (unit or fitting):
        return Clock()
    clock = clock_of(frames, (unit or fitting[0]) * times.to_numpy(float), tolerance=_ROUNDED_TIME)
    is_whole = frames[0] == labels["frame"].min() and frames[-1] == labels["frame"].max()
    require(clock.time is None or is_whole, f"its frame rate varies, but its first or last {title!r} is no number.")
    return clock
