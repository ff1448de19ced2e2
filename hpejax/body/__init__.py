"""Body models in the SMPL and SMPL-X layouts. Metres; y is up, z forward and x to the body's left."""

from hpejax.body.angles import joint_angles
from hpejax.body.fitting import fit_2d, fit_3d
from hpejax.body.loading import NAMES, load
from hpejax.body.model import Body
from hpejax.body.posing import Posed, forward, forward_joints, forward_rotations, hand_pose
from hpejax.body.sequences import fit_motion
from hpejax.body.solver import Fit

__all__ = [
    "NAMES",
    "Body",
    "Fit",
    "Posed",
    "fit_2d",
    "fit_3d",
    "fit_motion",
    "forward",
    "forward_joints",
    "forward_rotations",
    "hand_pose",
    "joint_angles",
    "load",
]
