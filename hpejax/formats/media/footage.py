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
        name: the video's path, or the first input's.
        files: one for each picture; none for a video.
        fps: None for photos that have nothing to do with each other.
        pictures: reads them anew on each call. An unreadable photo among unrelated ones comes as its error.
        frames: reads them as arrays of one size, from a frame's number on and reduced by a factor.
        size: the first one's width and height.
        time: each frame's seconds, if the frame rate varies.
    """

    name: str
    count: int
    files: Sequence[epath.Path]
    fps: float | None
    pictures: Callable[[], Iterator[Image.Image | UserError]]
    frames: Callable[[int, int], Iterator[UInt8[np.ndarray, "H W 3"]]]
    size: Callable[[], tuple[int, int]]
    time: Float[np.ndarray, " T"] | None = None

    @property
    def seconds(self) -> Float[np.ndarray, " T"]:
        """Each frame's, since the first."""
        assert self.fps
        return np.arange(self.count) / self.fps if self.time is None else self.time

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
    if any(map(video.is_video, paths)):
        require(len(paths) == 1, "`inputs=` takes a video only on its own. Predict once for each camera.")
        clip = video.Video(paths[0])
        rate = fps or clip.fps or DEFAULT_FPS
        time = None if fps else clip.time
        return Footage(
            clip.path,
            len(clip),
            (),
            rate,
            lambda: (Image.fromarray(image) for _, image in clip.play()),
            lambda start, reduction: (image for _, image in clip.play(start, reduction)),
            lambda: clip.size,
            time,
        )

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

    def size() -> tuple[int, int]:
        return photos.photo_size(files[0])

    def frames(start: int, reduction: int) -> Iterator[np.ndarray]:
        first = size()
        for file in files[start:]:
            photo = photos.read_photo(file)
            require(photo.size == first, f"{file} has another size than the first. Give one video's frames.")
            yield np.asarray(photo.reduce(reduction))

    return Footage(str(paths[0]), len(files), files, fps, lambda: map(read, files), frames, size)
