"""Video files, read by frame number."""

import os
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from jaxtyping import Int, UInt8

from hpejax.errors import import_extra, reading, require
from hpejax.formats.files import PathLike

SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".m4v", ".mpg", ".gif")


class Frames(Protocol):
    def read(self, numbers: Int[np.ndarray, " T"]) -> UInt8[np.ndarray, "T H W 3"]:
        """The RGB frames with these numbers, which count from 0."""


class Video:
    """A video's frames, turned upright. Opening lists them without decoding any."""

    def __init__(self, path: PathLike) -> None:
        self.path = os.fspath(path)
        self._av = import_extra("av", "video")
        with reading(self.path, "a video"), self._open() as container:
            stream = container.streams.video[0]
            times = [packet.pts for packet in container.demux(stream) if packet.size and not packet.is_discard]
            self._count, self.fps = len(times), float(stream.average_rate or 0) or None
            require(self._count, "it has no frames.")
            # Only these containers give each frame an exact time to seek by.
            self._times = np.sort(times) if container.format.name.startswith(("mov", "matroska")) else None

    def __len__(self) -> int:
        return self._count

    def read(self, numbers: Int[np.ndarray, " T"]) -> UInt8[np.ndarray, "T H W 3"]:
        wanted, found = set(numbers.tolist()), {}
        with reading(self.path, "a video"), self._open() as container:
            for number, frame in self._decode_from(container, min(wanted)):
                if number in wanted:
                    found[number] = np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
                if len(found) == len(wanted):
                    break
            require(len(found) == len(wanted), f"it ends before frame {max(wanted)}. Is it complete?")
        return np.stack([found[number] for number in numbers.tolist()])

    def _open(self) -> Any:
        # A playlist under a video's name could otherwise make FFmpeg open other files and addresses.
        formats = "mov,avi,matroska,mpeg,mpegts,gif"
        return self._av.open(f"file:{self.path}", options={"format_whitelist": formats})

    def _decode_from(self, container: Any, first: int) -> Iterator[tuple[int, Any]]:
        stream = container.streams.video[0]
        if self._times is None or not first:
            return enumerate(container.decode(stream))
        times = self._times
        container.seek(int(times[first]), stream=stream)
        return ((int(np.searchsorted(times, frame.pts)), frame) for frame in container.decode(stream))
