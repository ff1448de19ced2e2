"""What the host sends for a clip: the keypoints of some frames, and for RGB those frames cut to the people."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Num, UInt8
from PIL import Image

from hpejax import ops
from hpejax.formats import Clip
from hpejax.structures import Boxes

TEST_SEED = 255  # pyskl's, so that converted weights are tested on the same frames.
RGB_PIXELS = 4  # Along the side of a heatmap's pixel.


class Samples(NamedTuple):
    """C samples of T frames from one clip. `video` shows the bounding box of all of them."""

    keypoints: Float[Any, "*batch C T P J 3"]
    image_size: Float[Any, "*batch 2"]
    video: Num[Any, "*batch C t S S 3"] | None = None


def uniform_frames(
    count: int, frames: int, random: np.random.RandomState, *, start: int | None = None
) -> Int[np.ndarray, " T"]:
    """`frames` of a clip's `count`, spread evenly but at random. A clip with too few is looped from `start`."""
    random.rand()  # pyskl spends a number here, and its test frames follow from that.
    if count < frames:
        return ((random.randint(count) if start is None else start) + np.arange(frames)) % count
    if count < 2 * frames:
        skips = np.zeros(frames + 1, int)
        skips[random.choice(frames + 1, count - frames, replace=False)] = 1
        return np.arange(frames) + np.cumsum(skips)[:-1]
    edges = np.arange(frames + 1) * count // frames
    return edges[:-1] + random.randint(np.diff(edges))


def strided_frames(count: int, frames: int, stride: int, shares: Float[np.ndarray, " C"]) -> Int[np.ndarray, "C T"]:
    """The paper's ablation: windows that start at these shares of the room there is. A short clip is looped."""
    starts = (shares * max(count - frames * stride + 1, 0)).astype(int)
    return (starts[:, None] + stride * np.arange(frames)) % count


def frames_for_testing(count: int, frames: int, samples: int, stride: int = 0) -> Int[np.ndarray, "C T"]:
    """The frames of each of `samples` samples of a clip of `count` frames. They are the same on every call."""
    if stride:
        return strided_frames(count, frames, stride, (np.arange(samples) + 0.5) / samples)
    random = np.random.RandomState(TEST_SEED)
    starts = (index if count < samples else index * count // samples for index in range(samples))
    return np.stack([uniform_frames(count, frames, random, start=start) for start in starts])


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Takes `frames` of keypoints of up to `people`, and `video_frames` of `video_size` pixels if not 0.

    With a `stride`, the frames are that far apart. Otherwise they span the clip.
    """

    frames: int
    people: int
    video_frames: int = 0
    video_size: int = 0
    stride: int = 0

    def for_training(self, clip: Clip, seed: int) -> Samples:
        """One sample at random."""
        random = np.random.RandomState(seed)
        counts = filter(None, (self.frames, self.video_frames))
        if self.stride:
            return self._take(clip, strided_frames(len(clip), self.frames, self.stride, random.rand(1)))
        return self._take(clip, *(uniform_frames(len(clip), frames, random)[None] for frames in counts))

    def for_testing(self, clip: Clip, samples: int) -> Samples:
        """So many samples, at the frames of `frames_for_testing`."""
        counts = filter(None, (self.frames, self.video_frames))
        return self._take(clip, *(frames_for_testing(len(clip), frames, samples, self.stride) for frames in counts))

    def on_device(
        self,
        keypoints: Float[Array, "B N P J 3"],
        image_size: Float[Array, "*batch 2"] | None,
        video: Num[Array, "B N H W 3"] | None,
        samples: int,
    ) -> Samples:
        """`for_testing` as a pure function of clips of N frames."""
        batch, count = keypoints.shape[:2]
        taken = keypoints[:, frames_for_testing(count, self.frames, samples, self.stride)]
        sizes = jnp.abs(taken[..., :2]).max(axis=(1, 2, 3, 4)) + 1 if image_size is None else image_size.reshape(-1, 2)
        if video is None or not self.video_frames:
            return Samples(taken, sizes)
        images = video[:, frames_for_testing(count, self.video_frames, samples)].astype(jnp.float32)
        boxes = ops.subject_box(taken.reshape(batch, -1, 3), sizes)
        return Samples(taken, sizes, jax.vmap(functools.partial(_cut_on_device, size=self.video_size))(images, boxes))

    def _take(self, clip: Clip, frames: np.ndarray, video_frames: np.ndarray | None = None) -> Samples:
        keypoints = np.zeros((*frames.shape, self.people, *clip.keypoints.shape[2:]), np.float32)
        keypoints[:, :, : clip.keypoints.shape[1]] = clip.keypoints[frames]
        if video_frames is None or clip.video is None:
            extent = np.abs(keypoints[..., :2]).max(axis=(0, 1, 2, 3)) + 1
            return Samples(keypoints, np.array(clip.image_size or extent, np.float32))

        images = clip.video.read(clip.first_frame + video_frames.ravel())
        video_size = np.array(images.shape[2:0:-1], np.float32)
        image_size = np.array(clip.image_size or video_size, np.float32)
        corners = np.asarray(ops.subject_box(jnp.reshape(keypoints, (-1, 3)), jnp.asarray(image_size)))
        # Videos are often stored smaller than those in which the keypoints were found.
        box = Boxes(corners * np.tile(video_size / image_size, 2))
        video = np.stack([_cut(image, box, self.video_size) for image in images])
        return Samples(keypoints, image_size, video.reshape(*video_frames.shape, *video.shape[1:]))


def _cut(image: UInt8[np.ndarray, "H W 3"], box: Boxes, size: int) -> UInt8[np.ndarray, "S S 3"]:
    """Black where the box leaves the image. A box can be far larger than that, so the padding is added last."""
    scale = size / box.size
    inside = np.clip(box.corners, 0, np.tile(image.shape[1::-1], 2))
    left, top, right, bottom = np.round((inside - np.tile(box.corners[:2], 2)) * np.tile(scale, 2)).astype(int).tolist()
    canvas = Image.new("RGB", (size, size))
    if right > left and bottom > top:
        part = Image.fromarray(image).resize((right - left, bottom - top), Image.Resampling.BILINEAR, tuple(inside))
        canvas.paste(part, (left, top))
    return np.asarray(canvas)


def _cut_on_device(images: Float[Array, "C T H W 3"], box: Float[Array, "4"], size: int) -> Float[Array, "C T S S 3"]:
    scale = size / (box[2:] - box[:2])
    shape = (*images.shape[:2], size, size, 3)
    return jax.image.scale_and_translate(images, shape, (3, 2), scale, -scale * box[:2], "linear")


def most_people(clips: Sequence[Clip]) -> int:
    """In any frame of these clips."""
    return max(clip.keypoints.shape[1] for clip in clips)
