"""From many uncalibrated cameras to one world. Each step takes arrays or `structures`, and knows no paths."""

from hpejax.multiview.calibration import Calibration, Survey, calibrate
from hpejax.multiview.ground import Ground, find_ground
from hpejax.multiview.instants import FusedInstants, fuse_instants, mean_pose
from hpejax.multiview.lifting import DEFAULT_HEIGHT, SingleViewLifter
from hpejax.multiview.matching import Footage, Matched, match_cameras
from hpejax.multiview.reconstruction import Reconstruction, reconstruct
from hpejax.multiview.triangulation import triangulate

__all__ = [
    "DEFAULT_HEIGHT",
    "Calibration",
    "Footage",
    "FusedInstants",
    "Ground",
    "Matched",
    "Reconstruction",
    "SingleViewLifter",
    "Survey",
    "calibrate",
    "find_ground",
    "fuse_instants",
    "match_cameras",
    "mean_pose",
    "reconstruct",
    "triangulate",
]
