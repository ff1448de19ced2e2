"""What the titles of a keypoint table say about its columns."""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from hpejax.errors import require
from hpejax.formats.text_tables import Row

# In order of preference, for a joint that has several.
SCORES = (
    *("likelihood", "confidence", "conf", "score", "visibility", "visible", "vis"),
    *("probability", "prob", "presence", "c", "v", "s", "p"),
)

_MAX_COLUMNS = 20_000  # Fifty people with 133 joints each.
_AXIS = "|".join(["x", "y", "z", *SCORES])
_COORDINATES = (
    rf"(?i)(?P<joint>.+?)[ _.-](?P<axis>{_AXIS})(?: ?[\[(]?(?:px|pixels?)[\])]?)?",
    rf"(?i)(?P<axis>{_AXIS})[ _.-]?(?P<joint>\d+)",
    rf"(?i)(?P<axis>{_AXIS})[ _.-](?P<joint>.+)",
    r"(?P<joint>.*[a-z\d])(?P<axis>[XYZ]|Likelihood|Confidence|Conf|Score|Visibility)",
)
_PERSON_AND_JOINT = re.compile(r"(?i)(?:(?:inst|person|individual|track)_?\d+_|[^.]+\.(?=\D))")
_DEEPLABCUT_LEVELS = ("individuals", "bodyparts", "coords")
_JOINT = "node|point|keypoint|landmark|joint|body ?part"
# For each kind of label, its titles in order of preference.
_LABELS = {
    "frame": (
        "sync index",
        "frame( ?(id|idx|index|no|num|number))?",
        r"frame(?! ?(time|rate|width|height|size|ms)).*",
        "image( ?(id|name))?",
    ),
    "time": (r"(frame )?(t|time|time ?stamp|seconds)( ?[\[(]?(s|sec|seconds|ms|msec|us|ns)[\])]?)?",),
    "person": (r"(track|person|individuals?|instance|object|pose|subject|animal)( ?(id|idx|index|name))?", "id"),
    "joint": (f"({_JOINT})(s| ?name)?", f"({_JOINT}) ?(id|idx|index)"),
    "part": ("type",),
    "camera": (r"port|view|cam(era)?( ?(id|name))?",),
    "video": (r"video( ?(id|idx|path|name))?|clip",),
}


class Coordinate(NamedTuple):
    """`axis` is x, y, z or one of `SCORES`."""

    person: str
    joint: str
    axis: str


class Header(NamedTuple):
    """The columns of coordinates, and those of labels by their kind.

    With a "joint" label, a row is one point. Otherwise a row holds all the joints of one person, or of several.
    """

    coordinates: dict[int, Coordinate]
    labels: dict[str, int]


def header_of(rows: Sequence[Row]) -> Header | None:
    """The header that ends in the last of these rows, if they hold one."""
    titles = rows[-1]
    require(len(titles) <= _MAX_COLUMNS, f"a line has {len(titles):,} cells, but the limit is {_MAX_COLUMNS:,}.")
    levels = {cell.lower(): row for row in rows for cell in row if cell.lower() in _DEEPLABCUT_LEVELS}
    if levels.get("coords") is titles and "bodyparts" in levels:
        stacked = levels.get("individuals", []), levels["bodyparts"], map(str.lower, titles)
        columns = itertools.starmap(Coordinate, itertools.zip_longest(*stacked, fillvalue=""))
        coordinates = {index: column for index, column in enumerate(columns) if re.fullmatch(_AXIS, column.axis)}
        return Header(coordinates, {"frame": [title.lower() for title in titles].index("coords")})

    words = [re.sub(r"[ _.-]+", " ", title.lower()).lstrip("# ") for title in titles]
    labels = {}
    for kind, patterns in _LABELS.items():
        matching = [index for pattern in patterns for index, word in enumerate(words) if re.fullmatch(pattern, word)]
        if matching:
            labels[kind] = matching[0]
    axes = {index: word.removeprefix("img loc ").removesuffix(" px") for index, word in enumerate(words)}
    if "joint" in labels and {"x", "y"} <= set(axes.values()):
        return Header({index: Coordinate("", "", x) for index, x in axes.items() if re.fullmatch(_AXIS, x)}, labels)

    coordinates = _of_the_body({index: found for index, title in enumerate(titles) if (found := _coordinate(title))})
    labels = {kind: index for kind, index in labels.items() if kind not in ("joint", "part")}
    return Header(coordinates, labels) if len({column.joint for column in coordinates.values()}) > 1 else None


def _coordinate(title: str) -> Coordinate | None:
    match = next(filter(None, (re.fullmatch(pattern, title.lstrip("# ")) for pattern in _COORDINATES)), None)
    if not match:
        return None
    person = _PERSON_AND_JOINT.match(match["joint"])
    prefix = person[0] if person and len(person[0].rstrip(".")) > 1 else ""  # L.Knee has a side, not a person.
    return Coordinate(prefix, match["joint"].removeprefix(prefix), match["axis"].lower())


def _of_the_body(columns: dict[int, Coordinate]) -> dict[int, Coordinate]:
    """Without bounding boxes, scores of whole detections, and MediaPipe Holistic's face and hands."""
    axes = collections.defaultdict(set)
    for column in columns.values():
        axes[column.joint].add(column.axis)
    joints = {joint for joint in axes if axes[joint] & {"x", "y"} and not re.match(r"(?i)b?box", joint)}
    joints = {joint for joint in joints if not joint.isdigit()} or joints
    joints = {
        joint for joint in joints if re.fullmatch(r"(?i)(pose|body)[ _.-]?(landmarks?)?[ _.-]?\d+", joint)
    } or joints
    joints = {joint for joint in joints if "world" not in joint.lower()} or joints
    return {index: column for index, column in columns.items() if column.joint in joints}
