"""What a stored CanonPose model says of its networks."""

import dataclasses
from typing import Literal

from ml_collections import ConfigDict

from hpejax import specs
from hpejax.errors import require, suggestion
from hpejax.models.lifter import BLOCKS, ROTATIONS
from hpejax.skeletons import Skeleton
from hpejax.specs import Count, DepthOrZero, DType


@dataclasses.dataclass(frozen=True)
class LifterSpec:
    """The fields of `hpejax.models.Lifter`, less its skeleton. The morpher computes in this `dtype` too."""

    width: Count
    shared_blocks: DepthOrZero
    pose_blocks: DepthOrZero
    rotation_blocks: DepthOrZero
    block: Literal["plain", "gated"]
    rotation: Literal["axis_angle", "6d"]
    center_on_root: bool
    use_confidence: bool
    limb_features: bool
    perspective: bool
    dtype: DType


@dataclasses.dataclass(frozen=True)
class MorpherSpec:
    """The fields of `hpejax.models.Morpher` that a config sets."""

    width: Count


@dataclasses.dataclass(frozen=True)
class CanonPoseSpec:
    """A lifter, behind an optional morpher.

    Attributes:
        skeleton: the joints that both take and give.
        flips: the lifter was trained on mirror images too, so averaging over both is more accurate.
    """

    skeleton: Skeleton
    lifter: LifterSpec
    morpher: MorpherSpec | None
    flips: bool

    def __post_init__(self) -> None:
        require(self.skeleton.joints, "`skeleton` has no joints")
        require(not self.flips or self.skeleton.mirror_pairs, "`flips` needs a skeleton with `mirror_pairs`")


def make_spec(
    config: ConfigDict, skeleton: Skeleton, start: CanonPoseSpec | None, *, morphs: bool = False
) -> CanonPoseSpec:
    """The spec of the model that a run trains.

    Args:
        config: the run's config.
        skeleton: the joints of the training data.
        start: the spec of a model to fine-tune, which keeps its joints and networks but takes the config's dtype.
        morphs: whether the run has a morphing stage.
    """
    if start:
        skeleton = start.skeleton
        lifter = specs.from_config(LifterSpec, specs.to_json(start.lifter) | {"dtype": config.model.dtype}, "model")
    else:
        for key, choices in (("block", BLOCKS), ("rotation", ROTATIONS)):
            value = config.model[key]
            require(value in choices, f"`config.model.{key}` cannot be {value}. {suggestion(value, choices)}")
        lifter = specs.from_config(LifterSpec, config.model.to_dict(), "model")
    morpher = start.morpher if start else None
    if morphs and morpher is None:
        morpher = specs.from_config(MorpherSpec, config.morph.to_dict(), "morph")
    return CanonPoseSpec(skeleton, lifter, morpher, flips=bool(config.flips and skeleton.mirror_pairs))
