"""From many uncalibrated cameras to one motion: following the person, synchronising, and fusing."""

from hpejax.capture.fusion import USUAL_FPS, USUAL_HEIGHT, Fused, fuse
from hpejax.capture.instants import FusedInstants, fuse_instants, mean_pose
from hpejax.capture.takes import Reading, at_rates, read_take, read_takes

__all__ = [
    "USUAL_FPS",
    "USUAL_HEIGHT",
    "Fused",
    "FusedInstants",
    "Reading",
    "at_rates",
    "fuse",
    "fuse_instants",
    "mean_pose",
    "read_take",
    "read_takes",
]
