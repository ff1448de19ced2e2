"""Event recordings from files or simulated from videos, and their packets as frames."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jaxtyping import Array, Float

from hpejax import formats, synthetic
from hpejax.errors import require
from hpejax.formats import Events, Recording
from hpejax.formats.events.recording import Frame, Source, grey_of
from hpejax.formats.media import video
from hpejax.formats.sizes import Size, Sizes, parse_size
from hpejax.runtime.files import PathLike


def open_recording(path: PathLike, *, image_size: Sizes | None = None, time_unit: str | None = None) -> Recording:
    """An event file, or what a simulated event camera makes of a video."""
    if epath.Path(path).suffix.lower() in video.SUFFIXES:
        require(not time_unit, f"{path}: a video has its own clock, so leave out `time_unit=`.")
        return simulate_recording(path, synthetic.EventSensor(), size=parse_size(image_size))
    return formats.read_events(path, image_size=image_size, time_unit=time_unit)


def simulate_recording(
    path: PathLike, sensor: synthetic.EventSensor, *, seed: int = 0, size: Size | None = None
) -> Recording:
    """The events of a video, with its frames in grey. They are simulated anew on each reading."""
    clip = video.Video(path)
    require(len(clip) > 1, f"{path}: events come from change, so the video needs two frames or more.")

    def frames() -> Iterator[Frame]:
        return (Frame(round(1e6 * seconds), grey_of(image)) for seconds, image in clip.play())

    return Recording(str(path), Source(lambda: sensor.watch(frames(), np.random.default_rng(seed)), frames), size)


@dataclasses.dataclass(frozen=True)
class Framing:
    """How a packet of events becomes a frame.

    Attributes:
        bins: its channels, which last equally long.
        polarity: a cell holds its ON events less its OFF events. Otherwise it is 1 if anything fired.

    Example:
        >>> events = Events(t=np.array([0, 60]), x=np.array([0, 1]), y=np.array([0, 0]), on=np.array([True, False]))
        >>> Framing(bins=2, polarity=True).frame(events, 0, 100, (2, 1)).tolist()
        [[[1.0, 0.0], [0.0, -1.0]]]
    """

    bins: int
    polarity: bool

    def frame(self, events: Events, start: int, end: int, size: tuple[int, int]) -> Float[np.ndarray, "H W M"]:
        """The events from `start` up to `end`, on a sensor of this width and height."""
        width, height = size
        fits = events.x.max(initial=0) < width and events.y.max(initial=0) < height
        require(fits, f"These events do not fit a sensor of {width}x{height}.")
        events = events.in_order()
        bounds = np.searchsorted(events.t, start - np.arange(self.bins + 1) * (start - end) // self.bins)
        sums = np.zeros((self.bins, height * width), np.float32)
        # One channel at a time stays in the processor's cache.
        for channel, rows in zip(sums, itertools.starmap(slice, itertools.pairwise(bounds)), strict=True):
            _, x, y, on = events.select(rows)
            if self.polarity:
                np.add.at(channel, y.astype(int) * width + x, 2 * on.astype(np.float32) - 1)
            else:
                channel[y.astype(int) * width + x] = 1
        return np.ascontiguousarray(sums.T).reshape(height, width, self.bins)

    def frames(self, recording: Recording, edges: Sequence[int]) -> Iterator[Float[np.ndarray, "H W M"]]:
        """A frame from each of these times, in microseconds, to the next."""
        for packet, (start, end) in zip(recording.packets(edges), itertools.pairwise(edges), strict=True):
            yield self.frame(packet, start, end, recording.size)


@jax.jit(static_argnums=1)
def letterbox(image: Float[Array | np.ndarray, "H W C"], side: int) -> Float[Array, "S S C"]:
    """The image scaled to fit the middle of a square of zeros. A side of 0 leaves it as it is."""
    if not side:
        return jnp.asarray(image)
    sides = jnp.array(image.shape[:2])
    scale = jnp.full(2, side / max(image.shape[:2]))
    shape = (side, side, image.shape[-1])
    return jax.image.scale_and_translate(image, shape, (0, 1), scale, (side - scale * sides) / 2, "linear")
