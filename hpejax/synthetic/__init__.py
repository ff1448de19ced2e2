"""Simulated people, cameras and detectors, so that everything runs without a data set."""

from hpejax.structures import Camera
from hpejax.synthetic.cameras import CameraRange, film
from hpejax.synthetic.detector import DetectorNoise, detect
from hpejax.synthetic.events import EventSensor
from hpejax.synthetic.figure import SKELETON, figure_joints
from hpejax.synthetic.library import MotionLibrary
from hpejax.synthetic.motion import ACTIONS, ActorMotion, MotionSource, any_action, make_motion
from hpejax.synthetic.scenes import Actor, Labels, Scene
from hpejax.synthetic.staging import Staging
from hpejax.synthetic.sticks import StickVideo

__all__ = [
    "ACTIONS",
    "SKELETON",
    "Actor",
    "ActorMotion",
    "Camera",
    "CameraRange",
    "DetectorNoise",
    "EventSensor",
    "Labels",
    "MotionLibrary",
    "MotionSource",
    "Scene",
    "Staging",
    "StickVideo",
    "any_action",
    "detect",
    "figure_joints",
    "film",
    "make_motion",
]
