"""The files that event cameras write: iniVation's AEDAT4, and Prophesee's RAW and DAT."""

import re
from collections.abc import Iterator

import numpy as np
from etils import epath

from hpejax.errors import import_extra, require
from hpejax.formats.events.recording import MAX_SIDE, Events, Frame, Source, grey_of
from hpejax.runtime.files import on_disk

# Older RAW headers name the sensor's generation, but not its size.
_GENERATIONS = {"gen3": (640, 480), "gen4": (1280, 720), "imx636": (1280, 720), "genx320": (320, 320)}
_UNKNOWN_SIZE = (MAX_SIDE, MAX_SIDE)


def read_aedat4(path: epath.Path) -> Source:
    """The events and grey frames of one camera."""
    aedat = import_extra("aedat", "events")
    file = str(on_disk(path))
    streams = [stream for stream in aedat.Decoder(file).id_to_stream().values() if stream["type"] == "events"]
    require(len(streams) == 1, f"it has {len(streams)} streams of events. Export one camera's.")

    def events() -> Iterator[Events]:
        return (_of_table(packet["events"], "on") for packet in aedat.Decoder(file) if "events" in packet)

    def frames() -> Iterator[Frame]:
        for frame in (packet["frame"] for packet in aedat.Decoder(file) if "frame" in packet):
            pixels = frame["pixels"]
            yield Frame(frame["t"], pixels if pixels.ndim == 2 else grey_of(pixels[..., :3]))

    return Source(events, frames, (streams[0]["width"], streams[0]["height"]))


def read_raw(path: epath.Path) -> Source:
    """The events of an EVT 2.0 or EVT 3.0 file."""
    header = _header(path)
    file = str(on_disk(path))
    version = re.search(r"evt ?(\d(?:\.?[1-9])?)", header)
    require(version and version[1] in ("2", "3"), "its header names neither EVT 2.0 nor EVT 3.0.")

    def events() -> Iterator[Events]:
        if version and version[1] == "3":  # faery dates some EVT3 events too late.
            batches = import_extra("evt3", "events").decode_file_batches(file, 2**20)
            return (Events.checked(batch.t, batch.x, batch.y, batch.p) for batch in batches)
        packets = import_extra("faery", "events").evt.Decoder(file, _UNKNOWN_SIZE, "evt2")
        return (_of_table(packet["events"], "on") for packet in packets if "events" in packet)

    return Source(events, size=_size(header))


def read_dat(path: epath.Path) -> Source:
    """The events of a _cd.dat or _td.dat file."""

    def events() -> Iterator[Events]:
        packets = import_extra("faery", "events").dat.Decoder(str(on_disk(path)), _UNKNOWN_SIZE, "dat2")
        require(packets.event_type != "trigger", "it holds triggers. Give the _cd.dat or _td.dat file.")
        return (_of_table(packet, "payload") for packet in packets)

    header = _header(path)
    require(header, "not a Prophesee DAT file: no header.")
    return Source(events, size=_size(header))


def _of_table(table: np.ndarray, polarity: str) -> Events:
    return Events.checked(table["t"], table["x"], table["y"], table[polarity])


def _header(path: epath.Path) -> str:
    with path.open("rb") as file:
        lines = re.match(rb"(%[^\n]*\n)*", file.read(2**14))
    return lines[0].decode("latin1").lower() if lines else ""


def _size(header: str) -> tuple[int, int] | None:
    named = [re.search(rf"{side}[ =](\d+)", header) for side in ("width", "height")]
    if named[0] and named[1]:
        return int(named[0][1]), int(named[1][1])
    if geometry := re.search(r"geometry (\d+)x(\d+)", header):
        return int(geometry[1]), int(geometry[2])
    return next((size for generation, size in _GENERATIONS.items() if generation in header), None)
