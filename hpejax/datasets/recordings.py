"""Event recordings from files or simulated from videos, and their packets as frames."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jaxtyping import Array, Float

from hpejax import formats, ops, synthetic
from hpejax.errors import require
from hpejax.formats import Events, Recording, video
from hpejax.formats.events import Frame, Source, grey_of
from hpejax.formats.files import PathLike

_FEWEST_PLACES = 2**15
_ALIGNMENT = 64  # Bytes. XLA copies an array that starts elsewhere.


def open_recording(path: PathLike, *, image_size: str | None = None, time_unit: str | None = None) -> Recording:
    """An event file, or what a simulated event camera makes of a video."""
    if epath.Path(path).suffix.lower() in video.SUFFIXES:
        return simulate_recording(path, synthetic.EventSensor())
    return formats.read_events(path, image_size=image_size, time_unit=time_unit)


def simulate_recording(path: PathLike, sensor: synthetic.EventSensor, *, seed: int = 0) -> Recording:
    """The events of a video, with its frames in grey. They are simulated anew on each reading."""
    clip = video.Video(path)
    require(len(clip) > 1, f"{path}: events come from change, so the video needs two frames or more.")

    def frames() -> Iterator[Frame]:
        return (Frame(round(1e6 * seconds), grey_of(image)) for seconds, image in clip.play())

    return Recording(str(path), Source(lambda: sensor.watch(frames(), np.random.default_rng(seed)), frames))


@dataclasses.dataclass(frozen=True)
class Framing:
    """How a packet of events becomes a frame.

    Attributes:
        bins: its channels, which last equally long.
        polarity: a cell holds its ON events less its OFF events. Otherwise it is 1 if anything fired.
    """

    bins: int
    polarity: bool

    def frame(self, events: Events, start: int, end: int, size: tuple[int, int]) -> Float[Array, "H W M"]:
        """The events from `start` up to `end`, on a sensor of this width and height."""
        require(end - start < 2**31, "A packet of events cannot last over half an hour. Check --time_unit.")
        count, kinds = len(events.t), (np.int32, np.int16, np.int16, np.int8)
        t, x, y, weights = (_room(count, kind) for kind in kinds)
        np.subtract(events.t, start, out=t[:count], casting="unsafe")
        x[:count], y[:count] = events.x, events.y
        weights[:count] = 2 * events.on.astype(np.int8) - 1 if self.polarity else 1
        edges = -(-np.arange(self.bins + 1) * (end - start) // self.bins)
        sums = ops.event_frames(t, x, y, weights, jax.device_put(edges), size=size[::-1])
        return sums if self.polarity else jnp.minimum(sums, 1)

    def frames(self, recording: Recording, edges: Sequence[int]) -> Iterator[Float[Array, "H W M"]]:
        for packet, (start, end) in zip(recording.packets(edges), itertools.pairwise(edges), strict=True):
            yield self.frame(packet, start, end, recording.size)


def _room(count: int, kind: type[np.integer]) -> Any:
    """An array for so many values, then zeros up to a power of two, which keeps compilations few."""
    size = max(1 << count.bit_length(), _FEWEST_PLACES) * np.dtype(kind).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    array = memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(kind)
    array[count:] = 0
    return array


@jax.jit(static_argnums=1)
def letterbox(image: Float[Array, "H W C"], side: int) -> Float[Array, "S S C"]:
    """The image scaled to fit the middle of a square of zeros. A side of 0 leaves it as it is."""
    if not side:
        return image
    sides = jnp.array(image.shape[:2])
    scale = jnp.full(2, side / max(image.shape[:2]))
    shape = (side, side, image.shape[-1])
    return jax.image.scale_and_translate(image, shape, (0, 1), scale, (side - scale * sides) / 2, "linear")
