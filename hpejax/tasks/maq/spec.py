"""What a stored MaQ model says of its network, its frames and its body."""

import dataclasses
from typing import Annotated

from msgspec import Meta

from hpejax.datasets.motions import RenderedTestSpec
from hpejax.errors import require
from hpejax.models.backbones import BackboneSpec
from hpejax.specs import Count, Depth, DType, Fraction, Positive


@dataclasses.dataclass(frozen=True)
class VideoSpec:
    """The network's input.

    Attributes:
        size: a frame's width and height.
        frames: how many make a window.
        fps: the frame rate of renders.
    """

    size: tuple[Count, Count]
    frames: Annotated[int, Meta(ge=3, le=2**16)]
    fps: Positive


@dataclasses.dataclass(frozen=True)
class DecoderSpec:
    """The queries and their two decoders.

    Attributes:
        layers: those that localise, and those of the motion decoder.
        temporal: a query attends to itself in other frames.
        joint_heatmaps: the motion decoder is also given heatmaps of joints.
    """

    queries: Count
    width: Annotated[int, Meta(ge=5, le=2**16)]
    heads: Count
    layers: tuple[Depth, Depth]
    temporal: bool
    joint_heatmaps: bool
    dtype: DType

    def __post_init__(self) -> None:
        require(not self.width % self.heads, "`config.model.heads` must divide `config.model.width`.")


@dataclasses.dataclass(frozen=True)
class MaQSpec:
    """A MaQ model.

    Attributes:
        body: an open body's name, or the base name of the file that it was trained with.
        threshold: the confidence from which a query counts as a person.
        test: what `evaluate` renders by default.
    """

    video: VideoSpec
    backbone: BackboneSpec
    model: DecoderSpec
    body: str
    threshold: Fraction
    test: RenderedTestSpec

    def __post_init__(self) -> None:
        require(self.backbone.name in ("vit", "hybrid"), "`config.backbone.name` must be vit or hybrid.")
