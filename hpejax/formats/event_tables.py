"""Events as columns of numbers: HDF5, npz, and text with a line for each event."""

import contextlib
import gzip
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath
from PIL import Image

from hpejax.errors import UserError, import_extra, reading, require
from hpejax.formats.events import Events, Frame, Source

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}

_ROWS_AT_ONCE = 2**18
_HEADER_LINES, _SAMPLED_LINES = 30, 10_000
_TITLES = {
    "t": re.compile(r"(?:t|ts|times?|time_?stamps?)(?:[ _]?[\[(]?(s|ms|us|ns)[\])]?)?"),
    "x": re.compile("xs?"),
    "y": re.compile("ys?"),
    "p": re.compile("ps?|pol|polarity|on"),
}
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|true|false")
_CELL_ERROR = r"#(?=[a-z/0]+[!?]|n/a)"  # A spreadsheet's #VALUE! or #N/A is no comment.
_NO_EVENT = re.compile(rf'[\s,;|"]*($|(?!{_CELL_ERROR})#)', re.IGNORECASE)


def read_hdf5(path: epath.Path, unit: str | None) -> Source:
    h5py = import_extra("h5py", "events")
    import_extra("hdf5plugin", "events")  # DSEC compresses with Blosc.

    @contextlib.contextmanager
    def opened() -> Iterator[Mapping[str, Any]]:
        with path.open("rb") as file, h5py.File(file) as root:
            names: list[str] = []
            root.visit(names.append)
            yield {name: root[name] for name in names if isinstance(root[name], h5py.Dataset)}

    return _of_arrays(opened, unit)


def read_npz(path: epath.Path, unit: str | None) -> Source:
    with path.open("rb") as file:
        npy = path.suffix.lower() == ".npy"
        arrays = {"events": np.lib.format.read_array(file)} if npy else dict(np.lib.npyio.NpzFile(file))
    return _of_arrays(lambda: contextlib.nullcontext(arrays), unit)


def read_text(path: epath.Path, unit: str | None) -> Source:
    """Lines of t, x, y and p. Grey frames are those that an `images.txt` beside it lists as time and path."""
    with _lines(path) as lines:
        head = [line.strip().lower() for line in itertools.islice(lines, _SAMPLED_LINES)]
    start, separator = _first_event(head[:_HEADER_LINES])
    rows_above = [_cells(line.lstrip("#% "), separator) for line in head[:start]]
    titles = next((row for row in rows_above if _columns(row)), list(_TITLES))
    require(
        len(titles) > 4 or len(list(filter(None, _cells(head[start], separator)))) <= 4,
        f"line {start + 1} has more than t, x, y and p. Name the columns in a header.",
    )
    columns, named_unit = _columns(titles) or ([], None)
    if (unit or named_unit) not in ("s", "ms"):
        _refuse_thousands(head[start:], separator, columns[0])

    def blocks() -> Iterator[Any]:
        with _lines(path) as lines:
            numbered = itertools.islice(enumerate(lines, 1), start, None)
            while block := list(itertools.islice(numbered, _ROWS_AT_ONCE)):
                if block := [(n, line) for n, line in block if not _NO_EVENT.match(line)]:
                    yield _parsed(block, separator, columns).T

    scale = _scale(next(blocks())[0], unit or named_unit)

    def frames() -> Iterator[Frame]:
        listing = path.with_name("images.txt")
        with reading(listing, "lines of a time and an image's path"):
            for line in listing.read_text("utf-8-sig").splitlines() if listing.exists() else []:
                if line.strip()[:1] not in ("", "#"):
                    time, name = line.strip().split(maxsplit=1)
                    with (path.parent / name).open("rb") as file:
                        yield Frame(round(float(time) * scale), np.asarray(Image.open(file).convert("L")))

    size = next((row for row in rows_above if len(row) == 2 and all(map(str.isdigit, row))), None)
    return Source(lambda: _scaled(blocks(), scale), frames, (int(size[0]), int(size[1])) if size else None)


def _of_arrays(opened: Callable[[], contextlib.AbstractContextManager[Mapping[str, Any]]], unit: str | None) -> Source:
    def blocks() -> Iterator[Any]:
        with opened() as arrays:
            for start in itertools.count(0, _ROWS_AT_ONCE):
                block = _block(arrays, slice(start, start + _ROWS_AT_ONCE))
                if not any(map(len, block[0])):
                    return
                yield block

    def frames() -> Iterator[Frame]:
        with opened() as arrays:
            for index, time in enumerate(arrays["frames/t"][:] if "frames/pixels" in arrays else []):
                yield Frame(round(time.item() * scale), np.asarray(arrays["frames/pixels"][index], np.uint8))

    with opened() as arrays:
        (times, *_), named_unit = _block(arrays, slice(_ROWS_AT_ONCE))
        scale, offset = _scale(times, unit or named_unit), int(arrays["t_offset"][()]) if "t_offset" in arrays else 0
        size = (int(arrays["width"][()]), int(arrays["height"][()])) if {"width", "height"} <= set(arrays) else None
    return Source(lambda: _scaled((columns for columns, _ in blocks()), scale, offset), frames, size)


def _block(arrays: Mapping[str, Any], rows: slice) -> tuple[list[np.ndarray], str | None]:
    """These rows of t, x, y and p, and the unit if t's name has one."""
    found: dict[str, Any] = {}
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
    return MICROSECONDS[unit or ("ns" if largest > 1e17 else "s" if largest < 1e11 and np.any(times % 1) else "us")]


def _scaled(blocks: Iterable[Any], scale: float, offset: int = 0) -> Iterator[Events]:
    return (Events.checked(np.round(t.astype(float) * scale) + offset, x, y, p) for t, x, y, p in blocks)


@contextlib.contextmanager
def _lines(path: epath.Path) -> Iterator[Iterable[str]]:
    with path.open("rb") as file:
        yield io.TextIOWrapper(gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file, "utf-8-sig")


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip(' "') for cell in line.split(separator)]


def _first_event(lines: list[str]) -> tuple[int, str | None]:
    """The index of the first event, and what separates its cells. Three numbers do, so a damaged one is no title."""
    for (index, line), separator in itertools.product(enumerate(lines), (";", "|", ",", None)):
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in _cells(line, separator))
        if numbers >= 3 and line[0] != "%" and not _NO_EVENT.match(line):
            return index, separator
    raise UserError(f"none of its first {_HEADER_LINES} lines is an event, such as `0.003811 96 133 1` for t x y p.")


def _refuse_thousands(lines: list[str], separator: str | None, column: int) -> None:
    """A spreadsheet's 1.000 microseconds would pass for a second."""
    grouped = re.compile(r"[1-9]\d{0,2}" + ("[.,]" if separator == ";" else ",") + r"\d{3}")
    times = [time for line in lines for time in _cells(line, separator)[column : column + 1] if time[:1].isdigit()]
    if marked := [time for time in times if not time.isdigit()]:
        require(
            not all(map(grouped.fullmatch, marked)),
            f"its time {marked[0]} may have decimals or thousands. Save it without a thousands mark, or give "
            "--time_unit=s or ms.",
        )


def _parsed(block: list[tuple[int, str]], separator: str | None, columns: list[int]) -> np.ndarray:
    text = "".join(line for _, line in block).lower().replace("true", "1").replace("false", "0")
    text = re.sub(_CELL_ERROR, "?", text)
    text = text if separator == "," or "." in text else text.replace(",", ".")
    try:
        return np.loadtxt(text.splitlines(), delimiter=separator, usecols=columns, quotechar='"', ndmin=2)
    except ValueError:
        if len(block) == 1:
            raise UserError(f"line {block[0][0]} is not an event: {block[0][1].strip()[:60]!r}.") from None
        # Halving finds the line at fault.
        halves = block[: len(block) // 2], block[len(block) // 2 :]
        return np.concatenate([_parsed(half, separator, columns) for half in halves])
