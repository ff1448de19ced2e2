"""The types that pass between the steps. They hold NumPy arrays, and need no JAX."""

from hpejax.structures.boxes import Boxes
from hpejax.structures.camera import Camera, CameraRig
from hpejax.structures.detections import Detections
from hpejax.structures.motion import Motion
from hpejax.structures.poses import Poses

__all__ = ["Boxes", "Camera", "CameraRig", "Detections", "Motion", "Poses"]
