"""Simulated people, cameras and detectors, so that everything runs without a data set."""

from hpejax.synthetic.cameras import CameraRange, film
from hpejax.synthetic.detector import DetectorNoise, detect
from hpejax.synthetic.figure import SKELETON, figure_joints
from hpejax.synthetic.motion import ACTIONS, Motion, make_motion
from hpejax.synthetic.sticks import StickVideo

__all__ = [
    "ACTIONS",
    "SKELETON",
    "CameraRange",
    "DetectorNoise",
    "Motion",
    "StickVideo",
    "detect",
    "figure_joints",
    "film",
    "make_motion",
]
