"""What a stored PoseConv3D model says of its networks and their inputs."""

import dataclasses
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from hpejax.errors import require, suggestion
from hpejax.models import C3D, X3D, SlowOnly
from hpejax.skeletons import Skeleton
from hpejax.specs import Count, CountOrZero, Depth, DType, Positive

# What each stream's network sees.
STREAMS = {"joints": ("joints",), "limbs": ("limbs",), "rgb": ("rgb",), "rgbpose": ("rgb", "joints")}
BACKBONES: dict[str, type[SlowOnly | C3D | X3D]] = {"slowonly": SlowOnly, "c3d": C3D, "x3d": X3D}

Blocks = Annotated[tuple[Depth, ...], Meta(max_length=8)]
ClipLength = Annotated[int, Meta(ge=1, le=2**31)]


def needs_video(streams: Iterable[str]) -> bool:
    """Whether any of these streams has an RGB path."""
    return any("rgb" in STREAMS[stream] for stream in streams)


@dataclasses.dataclass(frozen=True)
class PoseNetworkSpec:
    """The network that sees heatmaps.

    Attributes:
        width: a multiple of the published one.
        blocks: how many each layer has. Without any, the depth is the published one.
        halve_time: in SlowOnly's last layer.
        dropout, dtype: of the RGB network too.
    """

    backbone: Literal["slowonly", "c3d", "x3d"]
    width: Positive
    blocks: Blocks
    halve_time: bool
    dropout: Annotated[float, Meta(ge=0, lt=1)]
    dtype: DType

    @property
    def layers(self) -> tuple[int, ...]:
        """The blocks of each layer, whether given or published."""
        return self.blocks or tuple(BACKBONES[self.backbone].blocks)


@dataclasses.dataclass(frozen=True)
class RgbNetworkSpec:
    """The SlowOnly that sees `frames` of the video, and RGBPose's lateral connections."""

    width: Positive
    blocks: Blocks
    frames: Count
    from_pose: bool
    to_pose: bool


@dataclasses.dataclass(frozen=True)
class VolumeSpec:
    """The heatmap volume.

    Attributes:
        size, test_size: its side in training and in testing.
        sigma: the Gaussians' standard deviation, in its pixels.
        test_samples: how often a clip's frames are sampled in testing.
        stride: between its frames. With 0 they span the clip.
        whole_image: it shows the image, not the bounding box of the people.
    """

    frames: Count
    size: Count
    test_size: Count
    sigma: Positive
    test_samples: Count
    stride: CountOrZero
    whole_image: bool


@dataclasses.dataclass(frozen=True)
class PoseConv3DSpec:
    """A whole model.

    Attributes:
        streams: the names of its networks, from `STREAMS`.
        flips: it has learnt from mirror images, and is tested on them too.
        people: the most in a frame, or 0 for the default.
        clip_frames, longest_clip: the median and the largest length of the training clips.
        fps: their frame rate, if they all had the same.
        test_split: the split of an annotation pickle that its run was scored on, if any.
    """

    streams: Annotated[tuple[str, ...], Meta(min_length=1)]
    classes: Annotated[tuple[str, ...], Meta(min_length=1)]
    skeleton: Skeleton
    flips: bool
    people: CountOrZero
    model: PoseNetworkSpec
    rgb: RgbNetworkSpec
    volume: VolumeSpec
    clip_frames: ClipLength
    longest_clip: ClipLength
    fps: Positive | None
    test_split: str

    def __post_init__(self) -> None:
        Skeleton.from_json(self.skeleton.to_json())  # Refuses indices of joints that it lacks.
        for stream in self.streams:
            require(stream in STREAMS, f"There is no stream {stream!r}. {suggestion(stream, STREAMS)}")
        if needs_video(self.streams):
            require(
                not (self.volume.stride or self.volume.whole_image),
                "`config.volume.stride` and `config.volume.whole_image` are not for video.",
            )
        if "limbs" in self.streams:
            require(self.skeleton.limbs, "The skeleton has no `limbs`. Add them, or use `config.streams=joints`.")
        layers = len(self.model.layers)
        if "rgbpose" in self.streams:
            require(
                self.volume.frames % self.rgb.frames == 0,
                "`config.volume.frames` must be a multiple of `config.rgb.frames`.",
            )
            require(
                self.model.backbone == "slowonly" and layers == 3 and len(self.rgb.blocks) == 4,
                "RGBPose joins a slowonly backbone of three layers to an RGB one of four, "
                f"not a {self.model.backbone} of {layers}. "
                "Train the pose network with the same variant and `config.streams=joints`.",
            )
        if self.model.backbone == "c3d" and set(self.streams) != {"rgb"}:
            min_size = 2 ** (layers - 1)
            require(
                min(self.volume.size, self.volume.test_size) >= min_size, f"C3D needs volumes of {min_size} pixels."
            )
