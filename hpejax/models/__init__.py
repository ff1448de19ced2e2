"""Pure Linen modules."""

from hpejax.models.lifter import Lifted, Lifter
from hpejax.models.morpher import Morpher

__all__ = ["Lifted", "Lifter", "Morpher"]
