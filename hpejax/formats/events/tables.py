"""Events as columns of numbers: HDF5, npz, and text with a line for each event."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath

from hpejax.errors import UserError, import_extra, reading, require
from hpejax.formats.archives import open_hdf5, open_npz
from hpejax.formats.events.recording import Events, Frame, Source
from hpejax.formats.media.photos import read_photo
from hpejax.formats.text_tables import MAX_HEADER_LINES, WHITESPACE, Row, TextTable, has_data, require_no_thousands

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}

_ROWS_AT_ONCE = 2**18
# The year 5138 as a Unix time. A larger time must be in a finer unit.
_MAX_EPOCH_SECONDS = 1e11
_MAX_EPOCH_MICROSECONDS = 1e17
_TITLES = {
    "t": re.compile(r"(?:t|ts|times?|time_?stamps?)(?:[ _]?[\[(]?(s|ms|us|ns)[\])]?)?"),
    "x": re.compile("xs?"),
    "y": re.compile("ys?"),
    "p": re.compile("ps?|pol|polarity|on"),
}
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|true|false")


def read_hdf5(path: epath.Path, unit: str | None) -> Source:
    """Datasets named t, x, y and p, in any group. Without a `unit`, that of the times is inferred."""
    h5py = import_extra("h5py", "events")
    import_extra("hdf5plugin", "events")  # DSEC compresses with Blosc.

    @contextlib.contextmanager
    def opened() -> Iterator[Mapping[str, Any]]:
        with open_hdf5(h5py, path) as (_, datasets):
            yield datasets

    return _of_arrays(opened, unit)


def read_npz(path: epath.Path, unit: str | None) -> Source:
    """Arrays named t, x, y and p, or one array with those columns."""
    with path.open("rb") as file:
        npy = path.suffix.lower() == ".npy"
        arrays = {"events": np.lib.format.read_array(file)} if npy else dict(open_npz(file))
    return _of_arrays(lambda: contextlib.nullcontext(arrays), unit)


def read_text(path: epath.Path, unit: str | None) -> Source:
    """Lines of t, x, y and p. Grey frames are those that an `images.txt` beside it lists as time and path."""
    table = TextTable.find(path, (";", "|", ",", WHITESPACE), _ends_in_event)
    if table is None:
        raise UserError(f"none of its first {MAX_HEADER_LINES} lines is an event, such as `0.003811 96 133 1`.")
    table = dataclasses.replace(table, start=table.start - 1)
    *rows_above, first_event = table.head
    rows_above = [_without_comment_mark(row) for row in rows_above]
    titles = next((row for row in rows_above if _columns(row)), list(_TITLES))
    require(
        len(titles) > 4 or len(list(filter(None, first_event))) <= 4,
        f"line {table.start + 1} has more than t, x, y and p. Name the columns in a header.",
    )
    columns, named_unit = _columns(titles) or ([], None)
    if (unit or named_unit) not in ("s", "ms"):
        marks = "[.,]" if table.separator == ";" else ","
        grouped = rf"[1-9]\d{{0,2}}{marks}\d{{3}}"
        require_no_thousands(table.sample(columns[:1]), grouped, ", or give `time_unit=s` or ms")

    def blocks() -> Iterator[np.ndarray]:
        for block in table.blocks(columns, width=max(len(titles), len(first_event))):
            values = block[columns].to_numpy(float)
            incomplete = block.index[np.isnan(values).any(axis=1)]
            require(incomplete.empty, f"line {incomplete.min()} is not an event: it lacks one of t, x, y and p.")
            yield values.T

    scale = _scale(next(blocks())[0], unit or named_unit)

    def frames() -> Iterator[Frame]:
        listing = path.with_name("images.txt")
        if not listing.exists():
            return
        with reading(listing, "lines of a time and an image's path"):
            for line in listing.read_text("utf-8-sig").splitlines():
                if line.strip()[:1] not in ("", "#"):
                    time, name = line.strip().split(maxsplit=1)
                    yield Frame(round(float(time) * scale), np.asarray(read_photo(path.parent / name).convert("L")))

    size = next((row for row in rows_above if len(row) == 2 and all(map(str.isdigit, row))), None)
    return Source(lambda: _scaled(blocks(), scale), frames, (int(size[0]), int(size[1])) if size else None)


def _of_arrays(opened: Callable[[], contextlib.AbstractContextManager[Mapping[str, Any]]], unit: str | None) -> Source:
    def blocks() -> Iterator[tuple[list[np.ndarray], str | None]]:
        with opened() as arrays:
            for start in itertools.count(0, _ROWS_AT_ONCE):
                block = _block(arrays, slice(start, start + _ROWS_AT_ONCE))
                if not any(map(len, block[0])):
                    return
                yield block

    def frames() -> Iterator[Frame]:
        with opened() as arrays:
            if "frames/pixels" not in arrays:
                return
            for index, time in enumerate(arrays["frames/t"][:]):
                yield Frame(round(time.item() * scale), np.asarray(arrays["frames/pixels"][index], np.uint8))

    with opened() as arrays:
        (times, *_), named_unit = _block(arrays, slice(_ROWS_AT_ONCE))
        scale = _scale(times, unit or named_unit)
        offset = int(arrays["t_offset"][()]) if "t_offset" in arrays else 0
        size = (int(arrays["width"][()]), int(arrays["height"][()])) if {"width", "height"} <= set(arrays) else None
    return Source(lambda: _scaled((columns for columns, _ in blocks()), scale, offset), frames, size)


def _block(arrays: Mapping[str, Any], rows: slice) -> tuple[list[np.ndarray], str | None]:
    """These rows of t, x, y and p, and the unit if t's name has one."""
    found: dict[str, np.ndarray] = {}
    for path, array in arrays.items():
        name = path.rpartition("/")[2].lower()
        if path.startswith(("frames/", "imu")) or "trigger" in path.lower():
            continue
        if array.dtype.names:
            parts = {field.lower(): array[rows][field] for field in array.dtype.names}
        elif (name, array.shape[1:]) in (("xy", (2,)), ("events", (4,))):
            parts = dict(zip("xy" if name == "xy" else "txyp", array[rows].T, strict=True))
        else:
            parts = {name: array[rows]} if array.ndim == 1 and any(t.fullmatch(name) for t in _TITLES.values()) else {}
        require(not set(parts) & set(found), f"it has more than one `{name}`. Save one camera's events alone.")
        found |= parts
    if not (columns := _columns(list(found))):
        raise UserError(f"events need t, x, y and p, but it holds {', '.join(list(arrays)[:8]) or 'nothing'}.")
    return [list(found.values())[index] for index in columns[0]], columns[1]


def _columns(titles: list[str]) -> tuple[list[int], str | None] | None:
    """Where t, x, y and p are, and the unit if t's title has one."""
    found = [next(filter(None, map(pattern.fullmatch, titles)), None) for pattern in _TITLES.values()]
    matches = [match for match in found if match]
    return ([titles.index(match.string) for match in matches], matches[0][1]) if all(found) else None


def _scale(times: np.ndarray, unit: str | None) -> float:
    """Microseconds in one unit of time. Unless told, fractions mean seconds and whole numbers microseconds."""
    largest = np.abs(times).max(initial=0)
    if unit:
        return MICROSECONDS[unit]
    if largest > _MAX_EPOCH_MICROSECONDS:
        return MICROSECONDS["ns"]
    return MICROSECONDS["s" if largest < _MAX_EPOCH_SECONDS and np.any(times % 1) else "us"]


def _scaled(blocks: Iterable[Iterable[np.ndarray]], scale: float, offset: int = 0) -> Iterator[Events]:
    return (Events.checked(np.round(t.astype(float) * scale) + offset, x, y, p) for t, x, y, p in blocks)


def _ends_in_event(rows: list[Row]) -> bool:
    """Three numbers make an event, so that a damaged one is not passed over as a title."""
    numbers = sum(bool(_NUMBER.fullmatch(cell.lower())) for cell in rows[-1])
    return numbers >= 3 and not rows[-1][0].startswith("%") and has_data(" ".join(rows[-1]))


def _without_comment_mark(row: Row) -> Row:
    cells = [cell.lower().lstrip("#% ") for cell in row]
    return cells[1:] if row and row[0] in ("#", "%") else cells
