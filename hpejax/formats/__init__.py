"""The files that users bring and take. Nothing here needs JAX."""

from hpejax.formats.bvh import write_bvh
from hpejax.formats.clips import Annotations, Clip
from hpejax.formats.detections import Detections
from hpejax.formats.mocap import Mocap, read_mocap
from hpejax.formats.poses import Poses
from hpejax.formats.reading import entries, is_one_camera, read_keypoints
from hpejax.formats.trajectories import write_csv, write_trc

__all__ = [
    "Annotations",
    "Clip",
    "Detections",
    "Mocap",
    "Poses",
    "entries",
    "is_one_camera",
    "read_keypoints",
    "read_mocap",
    "write_bvh",
    "write_csv",
    "write_trc",
]
