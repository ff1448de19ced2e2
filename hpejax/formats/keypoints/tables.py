"""Keypoints in tables, with a row for each frame, for each person in a frame, or for each point."""

import collections
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from etils import epath
from jaxtyping import Float, Int

from hpejax.errors import UserError, require
from hpejax.formats.archives import require_fits_in_memory
from hpejax.formats.keypoints.columns import SCORES, Coordinate, Header, header_of
from hpejax.formats.keypoints.naming import SkeletonHint, by_number, with_unseen_numbers
from hpejax.formats.keypoints.parsed import Parsed, frame_numbers, score_unscored
from hpejax.formats.keypoints.presence import THREE_D
from hpejax.formats.text_tables import WHITESPACE, TextTable, require_no_thousands
from hpejax.formats.timing import Clock, clock_of_column
from hpejax.runtime.files import natural_key
from hpejax.skeletons import anatomy

if TYPE_CHECKING:
    import pandas as pd

_AXES = {"x": 0, "y": 1} | dict.fromkeys(SCORES, 2)
_MEDIAPIPE_JOINTS = 33
_MAX_JOINTS = 1000
_MAX_CAMERAS = 256
# People's joints are padded to one skeleton, which may add so many points for each that the table has.
_MAX_PADDING = 100
_FREE_POINTS = 10**6


def parse_table(path: epath.Path, hint: SkeletonHint) -> list[Parsed]:
    """Each camera's detections. Only a table with a column of cameras has several, in order of name."""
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

    labels = _labels(cells, header, table.head[-1])

    time_title = table.head[-1][header.labels["time"]] if "time" in labels else ""
    columns = list(header.coordinates.values())
    joints = _joint_names(labels, hint) if "joint" in labels else []
    by_camera = dict(list(labels.groupby("camera"))) if "camera" in labels else {"": labels}
    cameras = []
    for camera in sorted(by_camera, key=natural_key):
        own = by_camera[camera]
        values = (cells.loc[own.index] if len(by_camera) > 1 else cells)[list(header.coordinates)].to_numpy(np.float32)
        _require_unique(own)
        if "joint" in own:
            parsed = _parse_points(values, columns, own, joints, hint)
        else:
            parsed = parse_columns(values, columns, own["frame"].to_numpy(), hint)
        if "person" in own and own["person"].nunique() > 1:
            parsed = parsed._replace(layout="video")
        cameras.append(parsed._replace(clock=_clock(own, time_title), empty_frames=own["frame"].to_numpy()))
    return cameras


def _labels(cells: "pd.DataFrame", header: Header, titles: Sequence[str]) -> "pd.DataFrame":
    """Each row's frame number, and as text its person, camera and so on where the table tells several apart."""
    import pandas as pd

    labels = pd.DataFrame({kind: cells[index].fillna("").str.strip() for kind, index in header.labels.items()})
    labels = labels.reindex(cells.index)
    for kind in {"person", "camera"} & set(labels):
        labels[kind] = labels[kind].str.normalize("NFKC").str.casefold().str.rstrip(".")
    require("video" not in labels or labels["video"].nunique() == 1, "it holds several videos. Save a table for each.")
    if "camera" in labels:
        count = labels["camera"].nunique()
        require(count <= _MAX_CAMERAS, f"it names {count:,} cameras, but the limit is {_MAX_CAMERAS}.")
    if "person" in labels and not _names_people(labels, titles[header.labels["person"]]):
        del labels["person"]

    if "frame" in labels:
        names = cells[_frame_columns(header)].fillna("").to_numpy()
        labels["frame"] = frames_of(names, are_images=titles[header.labels["frame"]].lower().startswith("image"))
    elif "joint" not in labels and all(labels[kind].nunique() == 1 for kind in {"person", "camera"} & set(labels)):
        labels["frame"] = np.arange(len(labels))
    else:
        require("time" in labels, "it has a row for each person or point, so it needs a `frame` column.")
        labels["frame"] = pd.factorize(labels["time"])[0]
    return labels


def _names_people(labels: "pd.DataFrame", title: str) -> bool:
    """A column `id` may number the rows or the joints instead, and `pose` may name a class such as "sitting"."""
    if title.lower() not in ("id", "pose"):
        return True
    if "joint" in labels:
        return bool(labels.groupby("person")["joint"].nunique().max() > 1)
    moment = [kind for kind in ("frame", "time") if kind in labels][:1]
    if moment and labels.duplicated(moment).any():
        return True
    return title.lower() == "id" and not labels["person"].is_unique


def parse_columns(
    values: Float[np.ndarray, "N C"], columns: Sequence[Coordinate], frame: Int[np.ndarray, " N"], hint: SkeletonHint
) -> Parsed:
    """From rows that each hold whole people, with what each column is."""
    people = {name: place for place, name in enumerate(_people(columns))}
    axes_of: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    for column in columns:
        axes_of[column.person, column.joint].add(column.axis)
    best_score = {key: next((name for name in SCORES if name in axes), "") for key, axes in axes_of.items()}
    used = [
        index
        for index, (person, joint, axis) in enumerate(columns)
        if person in people and axis in ("x", "y", best_score[person, joint])
    ]
    joints = {name: place for place, name in enumerate(dict.fromkeys(columns[index].joint for index in used))}
    _require_one_skeleton(len(values) * len(people), len(joints), values.size)
    places = [(people[columns[i].person], joints[columns[i].joint], _AXES[columns[i].axis]) for i in used]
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


def frames_of(cells: np.ndarray, *, are_images: bool = False) -> Int[np.ndarray, " N"]:
    """Each row's frame, from its first cell or else from the one number that differs among the rows' names.

    Args:
        cells: text, of shape (rows, columns).
        are_images: the cells name image files. If those are not numbered, they count in their order.
    """
    if all(cell.isdecimal() and len(cell) < 19 for cell in cells[:, 0]):  # The common case, ten times as fast.
        return np.array([int(cell) for cell in cells[:, 0]])
    names = ["/".join(map(str, row)).strip() for row in cells.tolist()]
    matches = [re.fullmatch(r"(\d{1,18})([.,]0*)?\s*(/.*)?", name) for name in names]
    frames = [int(match[1]) for match in matches if match] if all(matches) else None
    if frames is None and all(re.search(r"[^\W\d]", name) for name in names):
        frames = frame_numbers(names)
        if frames is None and are_images:
            order = {name: place for place, name in enumerate(dict.fromkeys(names))}
            frames = [order[name] for name in names]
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


def _require_one_skeleton(detections: int, joints: int, given: int) -> None:
    require(
        0 < joints <= _MAX_JOINTS and detections * joints <= _FREE_POINTS + _MAX_PADDING * given,
        f"its points are of {joints} joints, which cannot be one skeleton's.",
    )


def _is_of_the_body(labels: "pd.DataFrame") -> "pd.Series":
    """The rows that name a joint, without MediaPipe Holistic's face and hands."""
    kept = labels["joint"] != ""
    if "part" in labels and (labels["part"] == "pose").any():
        kept &= labels["part"] == "pose"
    return kept


def _joint_names(labels: "pd.DataFrame", hint: SkeletonHint) -> Sequence[str]:
    """Of a table with a row for each point, which has no row at all for a joint that was never seen."""
    spellings = labels["joint"][_is_of_the_body(labels)].unique()
    _require_one_skeleton(0, len(spellings), 0)
    names = list(dict.fromkeys(map(anatomy.standard_name, spellings)))
    return with_unseen_numbers(names, hint)


def _parse_points(
    values: Float[np.ndarray, "N C"],
    columns: Sequence[Coordinate],
    labels: "pd.DataFrame",
    joints: Sequence[str],
    hint: SkeletonHint,
) -> Parsed:
    """Gathers the points of each person in each frame into one row."""
    import pandas as pd

    kept = _is_of_the_body(labels)
    require(kept.any(), "one of its cameras has no point of a body.")
    values = values[kept.to_numpy()]
    labels = labels[kept]
    keys = [kind for kind in ("frame", "person") if kind in labels]
    occurrence = labels.groupby([*keys, "joint"]).cumcount()
    row = labels.groupby([*keys, occurrence]).ngroup().to_numpy()
    spelling, spellings = pd.factorize(labels["joint"])
    joint = np.array([joints.index(anatomy.standard_name(name)) for name in spellings])[spelling]
    rows = row.max() + 1
    _require_one_skeleton(rows, len(joints), len(labels))
    wide = np.full((rows, len(joints), len(columns)), np.nan, np.float32)
    wide[row, joint] = values
    frame = np.zeros(rows, int)
    frame[row] = labels["frame"]
    titles = [column._replace(joint=name) for name in joints for column in columns]
    return parse_columns(wide.reshape(rows, -1), titles, frame, hint)


def _clock(labels: "pd.DataFrame", title: str) -> Clock:
    import pandas as pd

    if "time" not in labels:
        return Clock()
    times = pd.to_numeric(labels["time"].str.replace(",", "."), errors="coerce").groupby(labels["frame"]).first()
    return clock_of_column(times.index.to_numpy(), times.to_numpy(float), title)
