"""The files that users bring and take. Nothing here needs JAX."""

from hpejax.formats.body_motion import BodyMotion, read_body_motions, write_body_motion, write_obj
from hpejax.formats.bvh import write_bvh
from hpejax.formats.clips import Annotations, Clip
from hpejax.formats.detections import Detections
from hpejax.formats.event_files import read_events, write_events
from hpejax.formats.events import Events, Recording
from hpejax.formats.keypoints.reading import entries, is_one_camera, read_keypoints
from hpejax.formats.mocap import Mocap, read_mocap
from hpejax.formats.poses import Poses
from hpejax.formats.trajectories import write_csv, write_trc

__all__ = [
    "Annotations",
    "BodyMotion",
    "Clip",
    "Detections",
    "Events",
    "Mocap",
    "Poses",
    "Recording",
    "entries",
    "is_one_camera",
    "read_body_motions",
    "read_events",
    "read_keypoints",
    "read_mocap",
    "write_body_motion",
    "write_bvh",
    "write_csv",
    "write_events",
    "write_obj",
    "write_trc",
]
