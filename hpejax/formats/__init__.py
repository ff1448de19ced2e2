"""The files that users bring and take. Nothing here needs JAX."""

from hpejax.formats.clips import Clip
from hpejax.formats.events.reading import read_events, write_events
from hpejax.formats.events.recording import Events, Recording
from hpejax.formats.keypoints.annotations import Annotations
from hpejax.formats.keypoints.reading import entries, is_one_camera, read_keypoints
from hpejax.formats.motion.body_motion import BodyMotion, read_body_motions, write_body_motion, write_obj
from hpejax.formats.motion.bvh import write_bvh
from hpejax.formats.motion.joints import Mocap, read_mocap
from hpejax.formats.motion.trajectories import write_csv, write_trc
from hpejax.structures.detections import Detections
from hpejax.structures.poses import Poses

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
