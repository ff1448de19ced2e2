"""Keypoints in CSV: DeepLabCut's stacked header, or one header row of NAME_x, NAME_y, NAME_confidence."""

import array
import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from hpejax.errors import UserError, require
from hpejax.formats.detections import Parsed, frame_numbers
from hpejax.formats.keypoints import THREE_D

_SEPARATORS = ",;\t|"
_HEADER_LINES = 30
_AXES = {"x": 0, "y": 1} | dict.fromkeys(("likelihood", "confidence", "conf", "score", "visibility", "c", "v"), 2)
_BLANKS = ("", "na", "n/a", "#n/a", "none", "null", "-")

Column = tuple[str, str, str]  # Person, joint, axis.


def parse_table(text: str) -> Parsed:
    lines = text.splitlines()
    separator, header_lines, columns, frame_column = _header(lines[:_HEADER_LINES])
    used = [index for index, (_, joint, axis) in enumerate(columns) if joint and axis in _AXES]
    people, joints = (list(dict.fromkeys(columns[index][part] for index in used)) for part in (0, 1))
    axes = {axis for _, joint, axis in columns if joint}
    require("z" not in axes or len(joints) == 33, THREE_D)  # MediaPipe adds a depth to its 33 image points.
    places = [(people.index(columns[i][0]), joints.index(columns[i][1]), _AXES[columns[i][2]]) for i in used]
    require(len(set(places)) == len(places), "its header names a joint's coordinate more than once.")

    numbers, labels = array.array("f"), []
    # A comma can be the decimal mark only in a file with no decimal point.
    decimal_comma = not any(
        "." in cell for _, row in _rows(lines, separator, header_lines, 200) for cell in row[used[0] :]
    )
    for line, row in _rows(lines, separator, header_lines):
        require(
            len(row) > used[-1] and not any(cell.strip() for cell in row[len(columns) :]),
            f"line {line} has {len(row)} cells, but the header has {len(columns)}. Is the file cut or edited?",
        )
        try:
            numbers.fromlist([float(row[index]) for index in used])
        except ValueError:
            numbers.fromlist([_number(row[index], line, decimal_comma) for index in used])
        labels.append("" if frame_column is None else "/".join(row[frame_column : max(used[0], frame_column + 1)][:3]))

    points = np.full((len(labels), len(people), len(joints), 3), (np.nan, np.nan, 1), np.float32)
    points[:, *np.transpose(places)] = np.frombuffer(numbers, np.float32).reshape(len(labels), len(used))
    frames = _frames(labels) if frame_column is not None and labels else range(len(labels))
    layout = "track" if len(people) == 1 else "video"
    names = None if all(joint.isdigit() for joint in joints) else joints
    return Parsed(
        points.reshape(-1, len(joints), 3), np.repeat(frames, len(people)), layout, joints=names, may_be_fractions=True
    )


def _header(lines: Sequence[str]) -> tuple[str, int, list[Column], int | None]:
    """The separator, the lines that the header ends on, each column's meaning, and the column of frames."""
    for separator in _SEPARATORS:
        above: dict[str, list[str]] = {}
        for line, row in _rows(lines, separator, 0):
            cells = [cell.strip() for cell in row]
            start = next(index for index, cell in enumerate(cells) if cell)
            above[cells[start].lower()] = cells
            frame_columns = [index for index, cell in enumerate(cells) if cell.lower().startswith("frame")]
            columns = [_flat_column(cell) for cell in cells]
            if cells[start].lower() == "coords" and "bodyparts" in above:
                titles = above.get("individuals", []), above["bodyparts"], [cell.lower() for cell in cells]
                columns, frame_columns = list(itertools.zip_longest(*titles, fillvalue="")), [start]
            if all(sum(column[2] == axis for column in columns) > 1 for axis in "xy"):
                return separator, line, columns, next(iter(frame_columns), None)
    raise UserError("it has no header: neither DeepLabCut's `bodyparts` and `coords` rows, nor NAME_x, NAME_y columns.")


def _flat_column(title: str) -> Column:
    axis = "|".join([*_AXES, "z"])
    match = re.fullmatch(rf"(?P<joint>.+?)[ _.-](?P<axis>{axis})", title, re.IGNORECASE)
    match = match or re.fullmatch(rf"(?P<axis>{axis})[ _.-]?(?P<joint>\d+)", title, re.IGNORECASE)
    return ("", match["joint"], match["axis"].lower()) if match else ("", "", "")


def _rows(
    lines: Sequence[str], separator: str, start: int, count: int | None = None
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with its line number."""
    reader = csv.reader(lines[start:][:count], delimiter=separator, skipinitialspace=True)
    return ((start + reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _number(cell: str, line: int, decimal_comma: bool) -> float:
    text = cell.strip()
    try:
        return math.nan if text.lower() in _BLANKS else float(text.replace(",", ".") if decimal_comma else text)
    except ValueError:
        raise UserError(f"line {line} has {cell!r} where a number belongs. Write numbers like 1234.5.") from None


def _frames(labels: Sequence[str]) -> list[int]:
    first_cells = [re.fullmatch(r"\s*(\d+)([.,]0*)?\s*(/.*)?", label) for label in labels]
    frames = [int(match[1]) for match in first_cells if match] if all(first_cells) else frame_numbers(labels)
    if frames is None or len(set(frames)) < len(frames):
        raise UserError("its first column must give each row's frame, as a whole number that comes only once.")
    return frames
