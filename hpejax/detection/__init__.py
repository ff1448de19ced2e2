"""The pretrained 2D detector, which every method that takes videos shares."""

from hpejax.detection.detector import Detector
from hpejax.detection.results import KeypointResult

__all__ = ["Detector", "KeypointResult"]
