"""What a stored DeepPose model says of its networks and their crops."""

import dataclasses
from typing import Annotated, Literal

from msgspec import Meta

from hpejax.errors import require
from hpejax.models.backbones import BackboneSpec
from hpejax.skeletons import Skeleton
from hpejax.specs import Count, CountOrZero, Depth, DType, Fraction, Positive

CONTEXT = 2  # A canvas's side, in longer sides of its bounding box. The rest is room to rotate, zoom and refine.

Side = Annotated[int, Meta(ge=16, le=2**13)]
Head = Literal["dense", "heatmap"]


@dataclasses.dataclass(frozen=True)
class CropSpec:
    """The first stage's crop.

    Attributes:
        size: its side in pixels.
        stretch: it is the bounding box itself. Otherwise it is the square around that.
        detail: how much finer than this crop the canvas is that all crops are cut from.
    """

    size: Side
    stretch: bool
    detail: Annotated[float, Meta(ge=1, le=2)]

    @property
    def canvas_side(self) -> int:
        return CONTEXT * round(self.detail * self.size)


@dataclasses.dataclass(frozen=True)
class CascadeSpec:
    """The stages.

    Attributes:
        stages: how many there are, with the first.
        size, sigma: the side of a later stage's crop, in pixels and in torso diameters.
        share, crops, robust, inherit: a record of how the later stages were first trained; see the config.
    """

    stages: Depth
    size: Side
    sigma: Positive
    share: Fraction
    crops: Count
    robust: bool
    inherit: bool

    def input_sizes(self, crop: CropSpec) -> dict[str, int]:
        """The side of each stage's input, under the stage's name."""
        return {f"stage{index + 1}": self.size if index else crop.size for index in range(self.stages)}


@dataclasses.dataclass(frozen=True)
class RegressorSpec:
    """Each stage's network, apart from its backbone.

    Attributes:
        head: "dense" regresses directly, through layers of the widths in `hidden`. "heatmap" takes a soft-argmax.
        channels: of the head's convolution. A dense head has none if this is 0.
        rle: it predicts each joint's error too, trained by residual log-likelihood estimation.
        flip_test: average over each crop and its mirror image.
        dtype: of the backbone's arithmetic.
    """

    head: Head
    channels: CountOrZero
    hidden: Annotated[tuple[Count, ...], Meta(max_length=100)]
    dropout: Annotated[float, Meta(ge=0, lt=1)]
    rle: bool
    flip_test: bool
    dtype: DType

    def __post_init__(self) -> None:
        require(self.head == "dense" or self.channels >= 2, "A heatmap head needs 2 `config.model.channels` or more.")


@dataclasses.dataclass(frozen=True)
class JointErrors:
    """A Gaussian for each joint's error in x and y, in torso diameters."""

    mean: tuple[tuple[float, float], ...]
    deviation: tuple[tuple[float, float], ...]


@dataclasses.dataclass(frozen=True)
class DeepPoseSpec:
    """A whole model.

    Attributes:
        errors: of each stage that has been trained, on the validation people.
        usual_confidence: their median pose score, by which a video's frames are judged.
    """

    crop: CropSpec
    cascade: CascadeSpec
    backbone: BackboneSpec
    model: RegressorSpec
    skeleton: Skeleton
    errors: dict[str, JointErrors]
    usual_confidence: Fraction

    def __post_init__(self) -> None:
        Skeleton.from_json(self.skeleton.to_json())  # Refuses indices of joints that it lacks.
        for stage, errors in self.errors.items():
            fits = len(errors.mean) == len(errors.deviation) == len(self.skeleton)
            require(fits, f"the `errors` of {stage} must have a row for each joint")
