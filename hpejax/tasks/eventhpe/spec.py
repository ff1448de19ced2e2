"""What a stored EventHPE model says of its networks, their inputs and its body."""

import dataclasses
from typing import Annotated

from msgspec import Meta

from hpejax.datasets.motions import RenderedTestSpec
from hpejax.errors import require
from hpejax.specs import Count, CountOrZero, Depth, DType, Positive


@dataclasses.dataclass(frozen=True)
class EventsSpec:
    """How events become the networks' frames.

    Attributes:
        size: a frame's side. With 0, a FlowNet alone takes the sensor's own pixels.
        bins, polarity: as in `datasets.Framing`.
        steps, step_seconds: the frames in a clip, and how long each lasts.
    """

    size: CountOrZero
    bins: Count
    polarity: bool
    steps: Count
    step_seconds: Positive


@dataclasses.dataclass(frozen=True)
class FlowNetSpec:
    """The arguments of `models.FlowNet`."""

    width: Positive
    decoders: Annotated[int, Meta(ge=1, le=4)]
    reach: Positive


@dataclasses.dataclass(frozen=True)
class ShapeNetSpec:
    """ShapeNet and its ResNet.

    Attributes:
        width, blocks, bottleneck: the ResNet's.
        hidden, joint_features: as in `models.ShapeNet`.
        sees_flow: flow is an input, beside the events.
        shrink: the side of the cells that its input is averaged over, in pixels.
    """

    width: Positive
    blocks: Annotated[tuple[Depth, ...], Meta(min_length=1, max_length=8)]
    bottleneck: bool
    hidden: Count
    joint_features: CountOrZero
    sees_flow: bool
    shrink: Count

    def __post_init__(self) -> None:
        require(not 0 < self.joint_features < 4, "`config.shape.joint_features` must be 0, or 4 or more.")


@dataclasses.dataclass(frozen=True)
class ConvolutionSpec:
    """What both networks' convolutions compute in."""

    dtype: DType


@dataclasses.dataclass(frozen=True)
class EventHPESpec:
    """An EventHPE model. One that was trained on a recording has no variables for `shape`.

    Attributes:
        body: an open body's name, or the base name of the file that it was trained with.
        focal_per_side: the focal length of the training data, in sides of the image.
        test: what `evaluate` scores on by default.
    """

    events: EventsSpec
    flow: FlowNetSpec
    shape: ShapeNetSpec
    model: ConvolutionSpec
    body: str
    focal_per_side: Positive
    test: RenderedTestSpec
