"""From many uncalibrated cameras to one world. Each step takes arrays or `structures`, and knows no paths."""

from hpejax.multiview.association import Match, View, associate
from hpejax.multiview.calibration import Calibration, calibrate
from hpejax.multiview.epipolar import TimeOffset, estimate_time_offset
from hpejax.multiview.fusion import DEFAULT_HEIGHT
from hpejax.multiview.ground import Ground, find_ground
from hpejax.multiview.instants import FusedInstants, fuse_instants, mean_pose
from hpejax.multiview.reconstruction import Reconstruction, SingleViewLifter, reconstruct
from hpejax.multiview.triangulation import triangulate

__all__ = [
    "DEFAULT_HEIGHT",
    "Calibration",
    "FusedInstants",
    "Ground",
    "Match",
    "Reconstruction",
    "SingleViewLifter",
    "TimeOffset",
    "View",
    "associate",
    "calibrate",
    "estimate_time_offset",
    "find_ground",
    "fuse_instants",
    "mean_pose",
    "reconstruct",
    "triangulate",
]
