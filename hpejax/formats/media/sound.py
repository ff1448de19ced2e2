"""A video's sound."""

import av
import numpy as np
from etils import epath
from jaxtyping import Float

from hpejax.errors import reading
from hpejax.formats.media.video import SUFFIXES, open_container
from hpejax.runtime.files import PathLike

_SAMPLES_PER_VALUE = 40


def video_beside(path: PathLike) -> epath.Path | None:
    """The video in the same folder that a keypoint file or folder is named after, as `cam1.mp4` for `cam1_json`."""
    source = epath.Path(path)
    videos = [file for file in source.parent.iterdir() if file.suffix.lower() in SUFFIXES]
    named = [
        file for file in videos if source.name.startswith(file.stem) and not source.name[len(file.stem) :][:1].isdigit()
    ]
    return max(named, key=lambda file: len(file.stem), default=None)


def read_loudness(path: PathLike, rate: int) -> Float[np.ndarray, " N"] | None:
    """The RMS of the sound, `rate` times a second from the first picture on. None for a silent video."""
    with reading(path, "a video"), open_container(path) as container:
        if not container.streams.audio or not container.streams.video:
            return None
        sound, pictures = container.streams.audio[0], container.streams.video[0]
        resampler = av.AudioResampler("flt", "mono", rate * _SAMPLES_PER_VALUE)
        parts = [part.to_ndarray()[0] for frame in container.decode(sound) for part in resampler.resample(frame)]
        start, first_picture = ((stream.start_time or 0) * stream.time_base for stream in (sound, pictures))
    samples = np.concatenate([np.zeros(0, np.float32), *parts])
    blocks = samples[: len(samples) - len(samples) % _SAMPLES_PER_VALUE].reshape(-1, _SAMPLES_PER_VALUE)
    delay = round((start - first_picture) * rate)
    return np.pad(blocks.std(axis=1), (max(delay, 0), 0))[max(-delay, 0) :]
