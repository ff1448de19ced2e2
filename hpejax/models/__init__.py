"""Pure Linen modules."""

from hpejax.models.backbones_3d import C3D, X3D, SlowOnly
from hpejax.models.lifter import Lifted, Lifter
from hpejax.models.morpher import Morpher
from hpejax.models.recognizers import Recognizer, RGBPose

__all__ = ["C3D", "X3D", "Lifted", "Lifter", "Morpher", "RGBPose", "Recognizer", "SlowOnly"]
