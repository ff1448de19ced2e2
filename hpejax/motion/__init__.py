"""All that is made from a `Motion`: a fitted body, joint angles and files."""

from hpejax.motion.body_fit import BodyFit, fit_body
from hpejax.motion.captured import CapturedMotion
from hpejax.motion.scenes import from_camera_axes, from_reconstruction
from hpejax.motion.writers import SUFFIXES

__all__ = ["SUFFIXES", "BodyFit", "CapturedMotion", "fit_body", "from_camera_axes", "from_reconstruction"]
