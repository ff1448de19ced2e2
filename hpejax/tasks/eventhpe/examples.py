"""What the two networks learn from."""

from typing import Any, NamedTuple

from jaxtyping import Float, Num, UInt8

from hpejax.datasets import Lazy
from hpejax.datasets.mmhpsd import SmplLabel


class FramePair(NamedTuple):
    """The events between two grey frames. The ground-truth flow, if known, is NaN off the body."""

    events: Num[Any, "*batch H W M"]
    grey: UInt8[Any, "*batch H W 2"]
    flow: Float[Any, "*batch H W 2"] | None = None


class EventClip(NamedTuple):
    """T steps of events, and the body in the camera's axes at the start and after each step.

    Tracking starts from the `estimate`, if there is one.
    """

    events: Num[Any, "*batch T H W M"]
    pose: Float[Any, "*batch T+1 24 3"]
    translation: Float[Any, "*batch T+1 3"]
    shape: Float[Any, "*batch 10"]
    focal: Float[Any, "*batch"]
    center: Float[Any, "*batch 2"]
    estimate: SmplLabel | None = None


class EventData(NamedTuple):
    """A recording has no clips, and a step as long as its frames are apart."""

    pairs: Lazy[FramePair]
    clips: Lazy[EventClip] | None
    step_seconds: float
    fingerprint: str
