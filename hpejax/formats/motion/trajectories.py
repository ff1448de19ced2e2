"""3D joints over time as text: CSV for spreadsheets, TRC for OpenSim."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from etils import epath
from jaxtyping import Float, Int

from hpejax.runtime.files import PathLike, write_bytes


def write_csv(
    path: PathLike,
    values: Float[np.ndarray, "N C"],
    names: Sequence[str],
    labels: Mapping[str, np.ndarray],
    decimals: int = 2,
) -> None:
    """Each row's labels, then its named values. Unknown cells are empty."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*labels, *map(_inert, names)])
    columns = [[_inert(cell) for cell in column.tolist()] for column in labels.values()]
    for cells, numbers in zip(zip(*columns, strict=True), _formatted(values, decimals), strict=True):
        writer.writerow([*cells, *numbers.replace("nan", "").split("\t")])
    write_bytes(path, text.getvalue().encode())


def write_trc(
    path: PathLike,
    joints: Float[np.ndarray, "N J 3"],
    names: Sequence[str],
    frame: Int[np.ndarray, " N"],
    time: Float[np.ndarray, " N"],
    fps: float,
) -> None:
    """Markers in mm with y up. Frames count from 1 and time from 0; unknown coordinates are NaN."""
    rate, first = f"{fps:g}", frame[0] + 1
    header: list[Sequence[object]] = [
        ["PathFileType", 4, "(X/Y/Z)", _one_word(epath.Path(path).name)],
        [
            "DataRate",
            "CameraRate",
            "NumFrames",
            "NumMarkers",
            "Units",
            "OrigDataRate",
            "OrigDataStartFrame",
            "OrigNumFrames",
        ],
        [rate, rate, len(joints), len(names), "mm", rate, first, len(joints)],
        ["Frame#", "Time", *(f"{_inert(_one_word(name))}\t\t" for name in names)],
        ["", "", *(f"{axis}{marker + 1}" for marker in range(len(names)) for axis in "XYZ")],
        [],
    ]
    lines = ["\t".join(map(str, cells)) for cells in header]
    for number, seconds, coordinates in zip(frame.tolist(), time.tolist(), _formatted(joints), strict=True):
        lines.append(f"{number + 1}\t{seconds:.6f}\t{coordinates.replace('nan', 'NaN')}")
    write_bytes(path, ("\n".join(lines) + "\n").encode())


def _formatted(rows: Float[np.ndarray, "N ..."], decimals: int = 2) -> Iterator[str]:
    template = "\t".join([f"%.{decimals}f"] * rows[0].size)
    return (template % tuple(row.ravel().tolist()) for row in rows)


def _one_word(name: str) -> str:
    return "_".join(name.split())


def _inert(cell: object) -> object:
    """Text from a user's file, marked so that a spreadsheet will not run it as a formula."""
    if not isinstance(cell, str):
        return cell
    # A line break or a tab would start another cell, and so would a semicolon where that is the separator.
    text = re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", cell)
    return re.sub(r'(^|;)(?=[\s"]*[=+@-])', r"\1'", text)
