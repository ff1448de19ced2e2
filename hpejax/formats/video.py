"""Video files: read by frame number or in turn, and written."""

import contextlib
import fractions
import os
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from etils import epath
from jaxtyping import Int, UInt8
from PIL import Image

from hpejax.errors import import_extra, reading, require
from hpejax.formats.files import PathLike, replacing

SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".m4v", ".mpg", ".gif")
MOST_GIF_FRAMES = 1000

_SPARE_SECONDS = 1.0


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
            times = _frame_times(container, stream)
            self._count, self.fps = len(times), float(stream.average_rate or 0) or None
            require(self._count, "it has no frames.")
            if container.format.name == "gif" and self._count > 1:  # FFmpeg's rate is a guess from the first delays.
                self.fps = float((self._count - 1) / (times[-1] - times[0]) / stream.time_base)
            # Only these containers give each frame an exact time to seek by.
            self._times = np.sort(times) if container.format.name.startswith(("mov", "matroska")) else None

    def __len__(self) -> int:
        return self._count

    def read(self, numbers: Int[np.ndarray, " T"]) -> UInt8[np.ndarray, "T H W 3"]:
        wanted, found = set(numbers.tolist()), {}
        with reading(self.path, "a video"), self._open() as container:
            for number, frame in self._decode_from(container, min(wanted)):
                if number in wanted:
                    found[number] = _upright(frame)
                if len(found) == len(wanted):
                    break
            require(len(found) == len(wanted), f"it ends before frame {max(wanted)}. Is it complete?")
        return np.stack([found[number] for number in numbers.tolist()])

    def play(self) -> Iterator[tuple[float, UInt8[np.ndarray, "H W 3"]]]:
        """Every frame in turn, with its time in seconds."""
        with reading(self.path, "a video"), self._open() as container:
            for number, frame in self._decode_from(container, 0):
                yield number / (self.fps or 30) if self._times is None else frame.time, _upright(frame)

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        # A playlist under a video's name could otherwise make FFmpeg open other files and addresses.
        options = {"format_whitelist": "mov,avi,matroska,mpeg,mpegts,gif"}
        with epath.Path(self.path).open("rb") as file, self._av.open(file, "r", options=options) as container:
            yield container

    def _decode_from(self, container: Any, first: int) -> Iterator[tuple[int, Any]]:
        stream = container.streams.video[0]
        if self._times is None or not first:
            return enumerate(container.decode(stream))
        times = self._times
        container.seek(int(times[first]), stream=stream)
        return ((int(np.searchsorted(times, frame.pts)), frame) for frame in container.decode(stream))


def check_writable(path: PathLike, count: int) -> None:
    """Refuses, before any work is done, what `write_video` could not write."""
    if os.fspath(path).lower().endswith(".gif"):
        require(count <= MOST_GIF_FRAMES, f"{path}: a GIF holds at most {MOST_GIF_FRAMES} frames. Write an .mp4.")
    elif os.fspath(path).lower().endswith(".mp4"):
        import_extra("av", "video")


def write_video(path: PathLike, frames: Iterable[UInt8[np.ndarray, "H W 3"]], count: int, fps: float) -> None:
    """A GIF, or else H.264 in an MP4 file."""
    check_writable(path, count)
    if os.fspath(path).lower().endswith(".gif"):
        first, *others = (Image.fromarray(frame).quantize(128) for frame in frames)
        with replacing(path) as file:
            first.save(file, format="GIF", save_all=True, append_images=others, duration=1000 / fps, loop=0)
        return
    av = import_extra("av", "video")
    with replacing(path) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", fractions.Fraction(fps).limit_denominator(1001), {"crf": "18"})
        for number, frame in enumerate(frames):
            even = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], mode="edge")
            if not number:
                stream.codec_context.height, stream.codec_context.width = even.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
        container.mux(stream.encode())


def _frame_times(container: Any, stream: Any) -> list[int]:
    """A file that stops inside a packet, or well before its stated end, is refused, or it would pass for the whole."""
    times, end, is_torn = [], 0.0, False
    for packet in filter(lambda packet: packet.size, container.demux()):
        end = max(end, ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base)
        is_torn = packet.is_corrupt
        if packet.stream is stream and not packet.is_discard:
            times.append(packet.pts)
    stated = (container.duration or 0) / 1e6 if container.format.name.startswith("matroska") else 0
    require(
        not is_torn and end > stated - _SPARE_SECONDS,
        f"it is cut off after {float(end):.1f} s. Copy it again, or keep what is there: ffmpeg -i FILE whole.mp4",
    )
    return times


def _upright(frame: Any) -> UInt8[np.ndarray, "H W 3"]:
    return np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
