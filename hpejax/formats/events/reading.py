"""Finds the reader for an event recording, and writes one."""

from etils import epath

from hpejax.errors import reading, require
from hpejax.formats.events import cameras as event_cameras
from hpejax.formats.events import tables as event_tables
from hpejax.formats.events.recording import Recording
from hpejax.formats.sizes import Sizes, parse_size
from hpejax.runtime.files import PathLike, suffix_of, write_npz

_CAMERAS = {".aedat4": event_cameras.read_aedat4, ".raw": event_cameras.read_raw, ".dat": event_cameras.read_dat}
_TABLES = (
    dict.fromkeys((".h5", ".hdf5"), event_tables.read_hdf5)
    | dict.fromkeys((".npz", ".npy"), event_tables.read_npz)
    | dict.fromkeys((".txt", ".csv", ".tsv"), event_tables.read_text)
)
# A recording that is both this sparse and this long most likely has its times in another unit.
_MIN_EVENTS_A_SECOND = 1000
_LONG_SECONDS = 30


def read_events(path: PathLike, *, image_size: Sizes | None = None, time_unit: str | None = None) -> Recording:
    """Opens an event file, or a folder with `events.txt`.

    Args:
        image_size: the sensor's (width, height), for files that do not say.
        time_unit: s, ms, us or ns, for HDF5, npz and text.

    Returns:
        The recording, whose events are read a piece at a time when they are asked for.
    """
    units = event_tables.MICROSECONDS
    source = epath.Path(path)
    size = parse_size(image_size)
    require(not time_unit or time_unit in units, f"`time_unit=` must be one of {', '.join(units)}, not {time_unit}.")
    source = source / "events.txt" if source.is_dir() else source
    suffix = suffix_of(source)
    with reading(source, "an event recording"):
        require(source.stat().length, "the file is empty.")
        require(suffix in _CAMERAS | _TABLES, f"events are read from {', '.join(_CAMERAS | _TABLES)} files.")
        require(not time_unit or suffix in _TABLES, "a camera's own file states its unit, so leave out `time_unit=`.")
        content = _CAMERAS[suffix](source) if suffix in _CAMERAS else _TABLES[suffix](source, time_unit)
    recording = Recording(str(source), content, size)
    seconds = (recording.last - recording.first) / 1e6
    count = recording.counts.sum()
    require(
        time_unit or suffix in _CAMERAS or seconds < max(_LONG_SECONDS, count / _MIN_EVENTS_A_SECOND),
        f"{source}: its {count} events would span {seconds:.0f} s. Say what its times count with `time_unit=`.",
    )
    return recording


def write_events(path: PathLike, recording: Recording) -> None:
    """Writes an `.npz` that `read_events` takes, with the grey frames."""
    events = recording.events()
    arrays = {"t_us": events.t, "x": events.x, "y": events.y, "p": events.on}
    frames = dict(zip(("frames/t", "frames/pixels"), zip(*recording.frames(), strict=True), strict=False))
    write_npz(path, arrays | frames | dict(zip(("width", "height"), recording.size, strict=True)))
