"""Video files: read by frame number or in turn, and written."""

import contextlib
import fractions
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any, Protocol

import av
import numpy as np
from etils import epath
from jaxtyping import Float, Int, UInt8
from PIL import Image

from hpejax.errors import reading, require
from hpejax.formats.media.display import Display
from hpejax.formats.timing import DEFAULT_FPS, Clock, clock_of
from hpejax.runtime.files import PathLike, replacing

SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".m4v", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".3gp", ".gif")
MAX_GIF_FRAMES = 1000

_SPARE_SECONDS = 1.0  # A whole file's last packet may end so long before its stated duration.
_MAX_ROUNDING = 0.3  # Frames. A container's clock may tick as slowly as its frames, and then rounds nothing.
_SHORTEST_GIF_DELAY = 2  # Hundredths of a second. Browsers play shorter delays as 10.
_TICKS_A_SECOND = 90_000
_BT709 = 1  # As ITU-T H.273 numbers its matrix, primaries and transfer.


def is_video(path: PathLike) -> bool:
    """Whether this is named as a video, and is no folder."""
    return os.fspath(path).lower().endswith(SUFFIXES) and not epath.Path(path).is_dir()


@contextlib.contextmanager
def open_container(path: PathLike) -> Iterator[Any]:
    """A video file in PyAV."""
    # A playlist under a video's name could otherwise make FFmpeg open other files and addresses.
    options = {"format_whitelist": "mov,avi,matroska,mpeg,mpegts,gif"}
    with epath.Path(path).open("rb") as file, av.open(file, "r", options=options) as container:
        yield container


class Frames(Protocol):
    def read(self, numbers: Int[np.ndarray, " T"]) -> UInt8[np.ndarray, "T H W 3"]:
        """The RGB frames with these numbers, which count from 0."""


class Video:
    """A video's frames as a player shows them. Opening lists them, and decodes one.

    Attributes:
        fps: the mean frame rate.
        time: each frame's seconds since the first, if the rate varies.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = os.fspath(path)
        with reading(self.path, "a video"):
            with self._open() as (container, stream):
                stamps = _timestamps(container, stream)
                kind = container.format.name
            require(stamps, "it has no frames.")
            with self._open() as (container, stream):
                frames = container.decode(stream)
                first = next(frames)
                self._display = Display.of(stream, first)
                if kind == "mpegts":  # A camcorder's packets may be fields, and a recording may start between frames.
                    later = (frame.pts for frame in frames) if first.interlaced_frame else _from(first.pts, stamps)
                    stamps = [first.pts, *later]
                self.fps, self.time = _clock(stamps, stream)
        self._count = len(stamps)
        # Only these containers give each frame an exact time to seek by.
        self._stamps = np.sort(stamps) if kind.startswith(("mov", "matroska")) else None

    @property
    def size(self) -> tuple[int, int]:
        """The frames' width and height."""
        return self._display.size[::-1] if self._display.transposed else self._display.size

    def __len__(self) -> int:
        return self._count

    def read(self, numbers: Int[np.ndarray, " T"]) -> UInt8[np.ndarray, "T H W 3"]:
        """The RGB frames with these numbers, which count from 0."""
        wanted = set(numbers.tolist())
        found = {}
        with reading(self.path, "a video"), self._open() as (container, stream):
            for number, frame in self._decode_from(container, stream, min(wanted)):
                if number in wanted:
                    found[number] = self._display.show(frame)
                if len(found) == len(wanted):
                    break
            require(len(found) == len(wanted), f"it ends before frame {max(wanted)}. Is it complete?")
        return np.stack([found[number] for number in numbers.tolist()])

    def play(self, start: int = 0, reduction: int = 1) -> Iterator[tuple[float, UInt8[np.ndarray, "H W 3"]]]:
        """Every frame in turn from this one on, with its seconds since the video's first.

        Args:
            reduction: the factor by which the frames are made smaller.
        """
        width, height = (max(round(side / reduction), 1) for side in self._display.size)
        display = self._display._replace(size=(width, height))
        time = np.arange(len(self)) / (self.fps or DEFAULT_FPS) if self.time is None else self.time
        with reading(self.path, "a video"), self._open() as (container, stream):
            frames = (frame for number, frame in self._decode_from(container, stream, start) if number >= start)
            for seconds, frame in zip(time[start:].tolist(), frames, strict=False):
                yield seconds, display.show(frame)

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        with open_container(self.path) as container:
            cover = av.stream.Disposition.attached_pic
            streams = [stream for stream in container.streams.video if not stream.disposition & cover]
            require(streams, "it has no pictures, only sound or other streams. Give a video.")
            yield container, streams[0]

    def _decode_from(self, container: Any, stream: Any, first: int) -> Iterator[tuple[int, Any]]:
        stamps = self._stamps
        if stamps is None or not first:
            return enumerate(container.decode(stream))
        # In an open GOP, the frames shown just before a keyframe are stored after it and need the one before.
        for back in (2**power - 1 for power in itertools.count()):
            container.seek(int(stamps[max(first - back, 0)]), stream=stream)
            frames = container.decode(stream)
            head = list(itertools.islice(frames, 1))
            if back >= first or (head and head[0].pts <= stamps[first]):
                break
        return ((int(np.searchsorted(stamps, frame.pts)), frame) for frame in itertools.chain(head, frames))


def check_writable(path: PathLike, count: int) -> None:
    """Refuses, before any work is done, what `write_video` could not write."""
    if os.fspath(path).lower().endswith(".gif"):
        require(count <= MAX_GIF_FRAMES, f"{path}: a GIF holds at most {MAX_GIF_FRAMES} frames. Write an .mp4.")


def write_video(
    path: PathLike,
    frames: Iterable[UInt8[np.ndarray, "H W 3"]],
    count: int,
    fps: float,
    time: Float[np.ndarray, " T"] | None = None,
) -> None:
    """A GIF, or else H.264 in an MP4 file. `time` gives each frame's seconds, if the rate varies."""
    check_writable(path, count)
    with replacing(path) as file:
        if os.fspath(path).lower().endswith(".gif"):
            _write_gif(file, frames, np.arange(count) / fps if time is None else time, fps)
        else:
            _write_mp4(file, frames, time, fps)


def _write_gif(file: IO[bytes], frames: Iterable[np.ndarray], time: Float[np.ndarray, " T"], fps: float) -> None:
    """Delays are whole hundredths of a second, so each frame's start is rounded, and some may be left out."""
    images = []
    starts: list[int] = []
    for frame, seconds in zip(frames, time.tolist(), strict=False):
        if not starts or round(100 * seconds) >= starts[-1] + _SHORTEST_GIF_DELAY:
            images.append(Image.fromarray(frame).quantize(128))
            starts.append(round(100 * seconds))
    end = max(round(100 * (time[-1] + 1 / fps)), starts[-1] + _SHORTEST_GIF_DELAY)
    delays = (10 * np.diff([*starts, end])).tolist()
    duration = delays if len(images) > 1 else delays[0]
    images[0].save(file, format="GIF", save_all=True, append_images=images[1:], duration=duration, loop=0)


def _write_mp4(file: IO[bytes], frames: Iterable[np.ndarray], time: Float[np.ndarray, " T"] | None, fps: float) -> None:
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", fractions.Fraction(fps).limit_denominator(1001), {"crf": "18"})
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = av.video.reformatter.ColorRange.MPEG
        if time is not None:
            codec.time_base = fractions.Fraction(1, _TICKS_A_SECOND)
        for number, image in enumerate(frames):
            even = np.pad(image, [(0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)], mode="edge")
            if not number:
                codec.height, codec.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, "rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
            if time is not None:
                frame.pts = round(time[number] * _TICKS_A_SECOND)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _timestamps(container: Any, stream: Any) -> list[Any]:
    """A file that stops inside a packet, or well before its stated end, is refused, or it would pass for the whole."""
    stamps = []
    end = 0.0
    is_torn = False
    for packet in filter(lambda packet: packet.size, container.demux()):
        end = max(end, ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base)
        is_torn = packet.is_corrupt
        if packet.stream is stream and not packet.is_discard:
            stamps.append(packet.dts if container.format.name == "avi" else packet.pts)
    stated = (container.duration or 0) / 1e6 if container.format.name.startswith("matroska") else 0
    require(
        not is_torn and end > stated - _SPARE_SECONDS,
        f"it is cut off after {float(end):.1f} s. Copy it again, or keep what is there: ffmpeg -i FILE whole.mp4",
    )
    return stamps


def _from(first: int | None, stamps: list[Any]) -> list[Any]:
    """The timestamps after that of the first frame that can be decoded."""
    return stamps[1:] if first is None or None in stamps else [stamp for stamp in stamps if stamp > first]


def _clock(stamps: list[Any], stream: Any) -> Clock:
    """The stream's own rate is only an average, or a guess from the first frames."""
    stated = float(stream.average_rate or 0) or None
    if None in stamps or not 1 < len(set(stamps)) == len(stamps):
        return Clock(stated)
    tick = float(stream.time_base)
    time = np.sort(stamps) * tick
    rounding = min(max(tick, 1e-3) / np.diff(time).mean(), _MAX_ROUNDING)
    return clock_of(np.arange(len(time)), time, tolerance=rounding, stated=stated)
