"""What `predict` is given: photos, or the frames of a video."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from etils import epath
from jaxtyping import Float, Int, UInt8
from PIL import Image

from hpejax.errors import UserError, require
from hpejax.formats.media import photos, video
from hpejax.formats.timing import DEFAULT_FPS
from hpejax.runtime.files import PathLike, existing, one_or_many


@dataclasses.dataclass(frozen=True)
class Footage:
    """Pictures in order.

    Attributes:
        files: one for each picture; none for a video.
        fps: None for photos that have nothing to do with each other.
        pictures: reads them anew on each call. An unreadable photo among unrelated ones comes as its error.
        time: each frame's seconds, if the frame rate varies.
    """

    count: int
    files: Sequence[epath.Path]
    fps: float | None
    pictures: Callable[[], Iterator[Image.Image | UserError]]
    time: Float[np.ndarray, " T"] | None = None

    def time_of(self, frames: Int[np.ndarray, " N"]) -> Float[np.ndarray, " N"] | None:
        """The seconds of these frames, if the frame rate varies."""
        return None if self.time is None else self.time[frames]

    def write_video(self, path: PathLike, frames: Iterable[UInt8[np.ndarray, "H W 3"]]) -> None:
        """Writes a picture for each of its own, at the same times."""
        assert self.fps
        video.write_video(path, frames, self.count, self.fps, self.time)


def open_footage(inputs: PathLike | Sequence[PathLike], fps: float | None = None) -> Footage:
    """Opens pictures without decoding them.

    Args:
        inputs: photos and folders of photos, or one video.
        fps: makes photos the frames of a video, and replaces a video's own timestamps.
    """
    paths = list(map(existing, one_or_many(inputs)))
    if any(path.suffix.lower() in video.SUFFIXES and not path.is_dir() for path in paths):
        require(len(paths) == 1, "`inputs=` takes a video only on its own. Predict once for each camera.")
        clip = video.Video(paths[0])
        rate = fps or clip.fps or DEFAULT_FPS
        time = None if fps else clip.time
        return Footage(len(clip), (), rate, lambda: (Image.fromarray(image) for _, image in clip.play()), time)

    files = []
    for path in paths:
        found = photos.list_photos(path) if path.is_dir() else [path]
        require(found, f"{path}: it holds no photos ({', '.join(photos.SUFFIXES)}). Folders in it are not searched.")
        files += found

    def read(path: epath.Path) -> Image.Image | UserError:
        try:
            return photos.read_photo(path)
        except UserError as error:
            if fps or len(files) == 1:
                raise
            return error

    return Footage(len(files), files, fps, lambda: map(read, files))
