"""From many uncalibrated cameras to one world: synchronisation, calibration, triangulation and the floor."""

from hpejax.multiview.fusion import DEFAULT_HEIGHT, Fused, fuse
from hpejax.multiview.instants import FusedInstants, fuse_instants, mean_pose

__all__ = ["DEFAULT_HEIGHT", "Fused", "FusedInstants", "fuse", "fuse_instants", "mean_pose"]
